//! A copy of a request that may have to be sent again. It is kept as text in a buffer that is reused, since cloning
//! the header map would cost allocations and two atomic operations for each field, on every GET.

use http::{HeaderName, HeaderValue, Method, Request, Uri};

#[derive(Default)]
pub struct Spare {
    method: Method,
    /// The target, and then a line for each name and each value. None of them can hold a line end.
    lines: Vec<u8>,
}

impl Spare {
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
        let mut spare = Spare::default();
        spare.keep(&Request::get("/longer").header("x-earlier", "1").body(()).unwrap());
        let fields = [("accept", &b"a"[..]), ("x-empty", b""), ("accept", b"\xE9\t:")];
        let request =
            fields.iter().fold(Request::delete("//a/../%2F?"), |request, (name, value)| request.header(*name, *value));
        let request = request.body(()).unwrap();
        spare.keep(&request);
        assert_eq!(format!("{:?}", spare.rebuild::<()>().unwrap()), format!("{request:?}"));
    }
}
