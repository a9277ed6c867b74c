//! Who has sent a request that needs the login, and so how to ask for it.

use http::Method;
use http::header::{HeaderMap, ORIGIN, REFERER, UPGRADE, USER_AGENT};
use http::request::Parts;

use crate::policy::accept::accepts_html;

/// These send a browser's headers, and wait for a Basic challenge before they send a password.
const PROGRAMS: [&str; 4] = ["Java", "node", "undici", "Thunderbird/"];

fn agent(headers: &HeaderMap) -> &str {
    headers.get(USER_AGENT).map_or("", |agent| agent.to_str().unwrap_or_default())
}

fn names_program(headers: &HeaderMap) -> bool {
    agent(headers).split(' ').any(|product| PROGRAMS.iter().any(|name| product.starts_with(name)))
}

pub fn names_browser(headers: &HeaderMap) -> bool {
    agent(headers).starts_with("Mozilla/") && !names_program(headers)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// A browser that opens a page. It gets the form.
    Navigation,
    /// A page's script, image or WebSocket. A Basic challenge would raise a prompt for each.
    Page,
    Program,
}

impl Sender {
    pub fn of(Parts { method, headers, .. }: &Parts) -> Self {
        if names_program(headers) {
            return Self::Program;
        }
        // Browsers send Sec-Fetch-Mode only over https, and some not with a WebSocket.
        match headers.get("sec-fetch-mode") {
            Some(mode) if mode == "navigate" => Self::Navigation,
            Some(_) => Self::Page,
            None if matches!(*method, Method::GET | Method::HEAD)
                && accepts_html(headers)
                && !headers.contains_key(UPGRADE) =>
            {
                Self::Navigation
            }
            None if headers.contains_key(ORIGIN) || headers.contains_key(REFERER) && names_browser(headers) => {
                Self::Page
            }
            None => Self::Program,
        }
    }
}
