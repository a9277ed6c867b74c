//! Why a request is not forwarded.

use http::StatusCode;

use super::path::Ambiguous;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Malformed,
    UnexpectedTls,
    UnexpectedProxyHeader,
    BadHost,
    BadTarget,
    UnknownCoding,
    Connect,
    HeadTooLarge,
    HeadTooSlow,
    WrongHost,
    LocalHost,
    UnknownPath,
    AmbiguousPath,
    PeerNotAllowed,
    ForeignOrigin,
    BodyTooLarge,
    BadBody,
    Overloaded,
    RejectedByHttp2,
    LoginRequired,
    WrongPassword,
    WrongToken,
    TooManyGuesses,
    DotSegment,
    /// The visitor gets the service's own answer.
    AuthDenied,
    AuthUnavailable,
    SigninLoop,
    AuthUntrusted,
    GuardedPath,
    UpgradeNotOpen,
    UserNotAllowed,
    BadForm,
    UnknownLoginPage,
}

/// How one of the proxy's own answers reads. Nothing in it comes from the request.
#[derive(Clone, Copy, Debug)]
pub struct Explanation {
    pub status: StatusCode,
    /// The metric label.
    pub reason: &'static str,
    /// The error type of RFC 9209.
    pub proxy_error: &'static str,
    pub text: &'static str,
}

impl From<Ambiguous> for Refusal {
    fn from(_: Ambiguous) -> Self {
        Self::AmbiguousPath
    }
}

impl Refusal {
    pub const ALL: [Self; 33] = [
        Self::Malformed,
        Self::UnexpectedTls,
        Self::UnexpectedProxyHeader,
        Self::BadHost,
        Self::BadTarget,
        Self::UnknownCoding,
        Self::Connect,
        Self::HeadTooLarge,
        Self::HeadTooSlow,
        Self::WrongHost,
        Self::LocalHost,
        Self::UnknownPath,
        Self::AmbiguousPath,
        Self::PeerNotAllowed,
        Self::ForeignOrigin,
        Self::BodyTooLarge,
        Self::BadBody,
        Self::Overloaded,
        Self::RejectedByHttp2,
        Self::LoginRequired,
        Self::WrongPassword,
        Self::WrongToken,
        Self::TooManyGuesses,
        Self::DotSegment,
        Self::AuthDenied,
        Self::AuthUnavailable,
        Self::SigninLoop,
        Self::AuthUntrusted,
        Self::GuardedPath,
        Self::UpgradeNotOpen,
        Self::UserNotAllowed,
        Self::BadForm,
        Self::UnknownLoginPage,
    ];

    pub fn explanation(self) -> Explanation {
        use StatusCode as S;
        let (status, reason, text) = match self {
            Self::Malformed => (S::BAD_REQUEST, "malformed", "the request is not valid HTTP"),
            Self::UnexpectedTls => (S::BAD_REQUEST, "unexpected_tls", "the peer speaks TLS, but tls.cert is not set"),
            Self::UnexpectedProxyHeader => {
                (S::BAD_REQUEST, "unexpected_proxy_header", "the peer sends a PROXY header, but proxy_protocol is off")
            }
            Self::BadHost => (S::BAD_REQUEST, "bad_host", "the request needs exactly one well-formed Host"),
            Self::BadTarget => (S::BAD_REQUEST, "bad_target", "the request's target is not a path"),
            Self::UnknownCoding => (S::NOT_IMPLEMENTED, "unknown_coding", "the only transfer coding here is chunked"),
            Self::Connect => (S::METHOD_NOT_ALLOWED, "connect", "CONNECT is not forwarded"),
            Self::HeadTooLarge => {
                (S::REQUEST_HEADER_FIELDS_TOO_LARGE, "head_too_large", "the head is over 64 KiB or 1,000 fields")
            }
            Self::HeadTooSlow => (S::REQUEST_TIMEOUT, "head_too_slow", "the head took longer than header_timeout"),
            Self::WrongHost => (S::MISDIRECTED_REQUEST, "wrong_host", "this host name is not in public_url"),
            Self::LocalHost => {
                (S::MISDIRECTED_REQUEST, "local_host", "only this machine may ask for a loopback host name")
            }
            Self::UnknownPath => (S::NOT_FOUND, "unknown_path", "no app's public_url has this path"),
            Self::AmbiguousPath => (
                S::BAD_REQUEST,
                "ambiguous_path",
                "decoding this path, normalising it or ignoring its letter case could change where it leads",
            ),
            Self::PeerNotAllowed => (S::FORBIDDEN, "not_allowed", "this peer is not on the app's allow-list"),
            Self::ForeignOrigin => {
                (S::FORBIDDEN, "foreign_origin", "this Origin is in neither public_url nor allow_origins")
            }
            Self::BodyTooLarge => (S::PAYLOAD_TOO_LARGE, "body_too_large", "the body is larger than max_body_size"),
            Self::BadBody => {
                (S::BAD_REQUEST, "bad_body", "the body is malformed or was cut short, perhaps by Traefik's readTimeout")
            }
            Self::LoginRequired => (S::UNAUTHORIZED, "login_required", "this app needs a login"),
            Self::WrongPassword => (S::UNAUTHORIZED, "wrong_password", "the name or the password is wrong"),
            Self::WrongToken => (S::UNAUTHORIZED, "wrong_token", "this token is not one of the app's"),
            Self::TooManyGuesses => (S::TOO_MANY_REQUESTS, "too_many_guesses", "too many wrong passwords were tried"),
            Self::UserNotAllowed => (S::FORBIDDEN, "user_not_allowed", "this user is not in the app's auth.users"),
            Self::BadForm => {
                (S::BAD_REQUEST, "bad_form", "the sign-in form needs a username and a password, in 16 KiB")
            }
            Self::UnknownLoginPage => (S::NOT_FOUND, "unknown_login_page", "the login has no such page"),
            Self::DotSegment => {
                (S::BAD_REQUEST, "dot_segment", "under forward auth, a path may have no . or .. segment")
            }
            Self::AuthDenied => (S::FORBIDDEN, "auth_denied", "the forward-auth service did not admit the request"),
            Self::AuthUnavailable => {
                (S::SERVICE_UNAVAILABLE, "auth_unavailable", "the forward-auth service gave no usable answer")
            }
            Self::SigninLoop => (
                S::INTERNAL_SERVER_ERROR,
                "signin_loop",
                "auth.signin_url is itself behind this login; route its path to the forward-auth service",
            ),
            Self::AuthUntrusted => (
                S::SERVICE_UNAVAILABLE,
                "auth_untrusted",
                "the forward-auth service is behind Traefik, and may not learn which app is meant; list the Pi in \
                 forwardedHeaders.trustedIPs, and name an entry point in auth.forward that also routes the app",
            ),
            Self::GuardedPath => (
                S::NOT_FOUND,
                "guarded_path",
                "another app guards this upstream, and the path is outside this app's public_url or cluster.path_prefix",
            ),
            Self::UpgradeNotOpen => (
                S::UNAUTHORIZED,
                "upgrade_not_open",
                "another app guards this upstream, so an upgrade passes only on a path in auth.open_upgrades",
            ),
            Self::Overloaded => {
                (S::SERVICE_UNAVAILABLE, "overloaded", "the proxy has no room for more requests to this app")
            }
            Self::RejectedByHttp2 => (
                S::BAD_REQUEST,
                "rejected_by_http2",
                "the HTTP/2 layer refused a head, most likely for its size, or a raw \", <, > or non-UTF-8 byte in its URL",
            ),
        };
        let proxy_error = match self {
            Self::Connect | Self::WrongHost | Self::LocalHost | Self::ForeignOrigin => "http_request_denied",
            Self::PeerNotAllowed | Self::UserNotAllowed | Self::GuardedPath | Self::UpgradeNotOpen => {
                "http_request_denied"
            }
            Self::LoginRequired | Self::WrongPassword | Self::WrongToken | Self::TooManyGuesses | Self::AuthDenied => {
                "http_request_denied"
            }
            Self::AuthUnavailable => "proxy_internal_error",
            Self::SigninLoop | Self::AuthUntrusted => "proxy_configuration_error",
            Self::UnknownPath => "destination_not_found",
            Self::Overloaded => "connection_limit_reached",
            _ => "http_request_error",
        };
        Explanation { status, reason, proxy_error, text }
    }
}
