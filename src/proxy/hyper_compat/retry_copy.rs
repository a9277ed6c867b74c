//! hyper consumes a request that it has written, although it may have to be sent again. The copy is kept as text in a
//! buffer that is reused, since cloning the header map would cost allocations and atomic operations on every GET.
//!
//! Needed by `only_a_harmless_request_that_met_silence_is_sent_again`.

use http::{HeaderName, HeaderValue, Method, Request, Uri};

#[derive(Default)]
pub struct RetryCopy {
    method: Method,
    /// The target, and then a line for each name and each value. None of them can hold a line end.
    lines: Vec<u8>,
}

impl RetryCopy {
    pub fn keep<B>(&mut self, request: &Request<B>) {
        self.method.clone_from(request.method());
        self.lines.clear();
        self.lines.shrink_to(4096);
        self.lines.extend_from_slice(request.uri().path_and_query().map_or("/", |target| target.as_str()).as_bytes());
        for (name, value) in request.headers() {
            for text in [name.as_ref(), value.as_bytes()] {
                self.lines.push(b'\n');
                self.lines.extend_from_slice(text);
            }
        }
    }

    pub fn rebuild<B: Default>(&self) -> Option<Request<B>> {
        let mut lines = self.lines.split(|&byte| byte == b'\n');
        let mut request = Request::default();
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = Uri::try_from(lines.next()?).ok()?;
        while let Some((name, value)) = lines.next().zip(lines.next()) {
            request.headers_mut().append(HeaderName::from_bytes(name).ok()?, HeaderValue::from_bytes(value).ok()?);
        }
        Some(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_comes_back_as_it_was() {
        let mut copy = RetryCopy::default();
        copy.keep(&Request::get("/longer").header("x-earlier", "1").body(()).unwrap());
        let fields = [("accept", &b"a"[..]), ("x-empty", b""), ("accept", b"\xE9\t:")];
        let request =
            fields.iter().fold(Request::delete("//a/../%2F?"), |request, (name, value)| request.header(*name, *value));
        let request = request.body(()).unwrap();
        copy.keep(&request);
        assert_eq!(format!("{:?}", copy.rebuild::<()>().unwrap()), format!("{request:?}"));
    }
}
