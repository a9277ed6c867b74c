//! The sign-in page, and the page that shows who is signed in. Neither has a script or loads anything.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{self, HeaderName, HeaderValue};
use http::{Response, StatusCode};

use super::entries::token_digest;

const STYLE: &str = include_str!("page.css");

static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let style = STANDARD.encode(token_digest(STYLE.as_bytes()));
    // `form-action` would also block an app's own redirect to another site after the sign-in.
    format!("default-src 'none'; style-src 'sha256-{style}'; frame-ancestors 'none'; base-uri 'none'")
});

/// Where the app is published.
pub struct Place {
    pub host: String,
    /// The public path, with no final slash.
    pub base: String,
    /// The path of the app's front page, and that of the login's own pages.
    pub home: String,
    pub folder: String,
}

/// What the form says above its fields.
pub enum Message<'a> {
    None,
    SignedOut,
    WrongPassword,
    TooManyGuesses,
    NotAllowed(&'a str),
    ForeignOrigin,
    BadForm,
    SignOutNotStored,
}

impl Message<'_> {
    fn text(&self) -> String {
        match self {
            Self::None => "",
            Self::SignedOut => "You are signed out.",
            Self::WrongPassword => "The name or the password is wrong.",
            Self::TooManyGuesses => {
                "Too many wrong passwords were tried for this name. Try again in a minute, or use a browser in which you \
                 have signed in before."
            }
            Self::NotAllowed(name) => return format!("The user {name} may not use this site. Sign in with another name."),
            Self::ForeignOrigin => "The form was not sent from this site, so nothing was done.",
            Self::BadForm => "The form could not be read. Please try again.",
            Self::SignOutNotStored => {
                "You are signed out, but the server could not record that. If someone may have copied this sign-in, have \
                 your password changed."
            }
        }
        .into()
    }
}

fn escape(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;"), ('\'', "&#39;")];
    entities.iter().fold(text.replace(char::is_control, ""), |text, (special, entity)| text.replace(*special, entity))
}

impl Place {
    /// `name` is what was typed before, and `next` is where to go afterwards.
    pub fn sign_in_form(&self, status: StatusCode, message: &Message, name: &str, next: &str) -> Response<String> {
        let (text, role) =
            (escape(&message.text()), if matches!(message, Message::SignedOut) { "status" } else { "alert" });
        let (notice, described) = match message {
            Message::None => (String::new(), ""),
            _ => (format!("<p id=\"message\" role=\"{role}\">{text}</p>\n"), r#" aria-describedby="message""#),
        };
        let first = format!(" autofocus{described}");
        let (on_name, on_password) = if name.is_empty() { (&*first, "") } else { ("", &*first) };
        let (folder, name, next) = (escape(&self.folder), escape(name), escape(next));
        let content = format!(
            r#"{notice}<form method="post" action="{folder}/sign-in">
<input type="hidden" name="next" value="{next}">
<label for="username">Name</label>
<input id="username" name="username" type="text" value="{name}" autocomplete="username" autocapitalize="none" autocorrect="off" spellcheck="false" required{on_name}>
<label for="password">Password</label>
<input id="password" name="password" type="password" autocomplete="current-password" required{on_password}>
<button type="submit">Sign in</button>
</form>"#
        );
        self.page(status, "Sign in", &content)
    }

    pub fn signed_in(&self, user: &str, may_enter: bool) -> Response<String> {
        let (home, folder, user) = (escape(&self.home), escape(&self.folder), escape(user));
        let onward = match may_enter {
            true => format!(r#"<a href="{home}">Go to the site</a>"#),
            false => "This user may not use this site.".into(),
        };
        let content = format!(
            r#"<p>You are signed in as <strong>{user}</strong>.</p>
<p>{onward}</p>
<form method="post" action="{folder}/sign-out">
<button type="submit">Sign out</button>
</form>"#
        );
        self.page(StatusCode::OK, "Signed in", &content)
    }

    fn page(&self, status: StatusCode, title: &str, content: &str) -> Response<String> {
        let site = escape(&format!("{}{}", self.host, self.base));
        let html = format!(
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title} to {site}</title>
<style>{STYLE}</style>
</head>
<body>
<main>
<h1>{title} <span>to {site}</span></h1>
{content}
</main>
</body>
</html>
"#
        );
        let mut response = own_response(status, html);
        let fields = [
            ("content-type", "text/html; charset=utf-8"),
            ("content-security-policy", &**CONTENT_POLICY),
            ("x-frame-options", "DENY"),
            ("x-content-type-options", "nosniff"),
            // Together these cut the page off from its opener, even from an app's page that has the first one too.
            ("cross-origin-opener-policy", "same-origin"),
            ("cross-origin-embedder-policy", "require-corp"),
            // With a stricter one, the post's Origin would be `null`.
            ("referrer-policy", "same-origin"),
        ];
        response
            .headers_mut()
            .extend(fields.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))));
        response
    }
}

/// `target` is a path on this site. Each of `cookies` is a value of `Set-Cookie`.
pub fn redirect(target: &str, cookies: impl IntoIterator<Item = HeaderValue>) -> Response<String> {
    let mut response = own_response(StatusCode::SEE_OTHER, String::new());
    response.headers_mut().extend(target.try_into().ok().map(|target| (header::LOCATION, target)));
    response.headers_mut().extend(cookies.into_iter().map(|cookie| (header::SET_COOKIE, cookie)));
    response
}

fn own_response(status: StatusCode, body: String) -> Response<String> {
    let fields =
        [(header::CONTENT_LENGTH, body.len().into()), (header::CACHE_CONTROL, HeaderValue::from_static("no-store"))];
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().extend(fields);
    response
}
