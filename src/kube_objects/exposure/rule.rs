//! Traefik's rule language: matchers such as ``Host(`a`)``, joined by `&&`, `||`, `!` and parentheses.

use std::collections::BTreeSet;

const MAX_DEPTH: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// A name in lower case, or `*.` and a name.
    Host(String),
    Path(String),
    /// Compared by character, so `/hook` matches `/hooks`.
    Prefix(String),
    /// Any other matcher, or a whole rule that does not parse, as text.
    Other(String),
    Not(Box<Rule>),
    All(Vec<Rule>),
    Any(Vec<Rule>),
}

/// As much as is known of a request.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub host: &'a str,
    pub path: Option<&'a str>,
    /// Whether it meets each of these [`Rule::Other`] matchers.
    pub assumed: &'a [(&'a str, bool)],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict<'a> {
    Yes,
    No,
    /// It depends on this matcher, or on the path.
    Depends(&'a str),
}

impl Rule {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn parse(text: &str) -> Self {
        let mut parser = Parser { rest: text };
        let rule = parser.any(0).filter(|_| parser.rest.trim().is_empty());
        rule.unwrap_or_else(|| Self::Other(text.trim().to_owned()))
    }

    pub fn host(name: &str) -> Self {
        match name {
            "" | "*" => Self::ALWAYS,
            _ => Self::Host(name.trim_end_matches('.').to_ascii_lowercase()),
        }
    }

    /// A path and all that lies below it, in whole segments.
    pub fn subtree(path: &str) -> Self {
        match path.trim_end_matches('/') {
            "" => Self::Prefix("/".into()),
            path => Self::Any(vec![Self::Path(path.to_owned()), Self::Prefix(format!("{path}/"))]),
        }
    }

    pub fn matches(&self, request: &Request) -> Verdict<'_> {
        let verdict = |holds| if holds { Verdict::Yes } else { Verdict::No };
        match (self, request.path) {
            (Self::Host(name), _) => verdict(covers(name, request.host)),
            (Self::Path(own) | Self::Prefix(own), None) => Verdict::Depends(own),
            (Self::Path(own), Some(path)) => verdict(path == own),
            (Self::Prefix(own), Some(path)) => verdict(path.starts_with(own)),
            (Self::Other(text), _) => {
                let assumed = request.assumed.iter().find(|(matcher, _)| matcher == text);
                assumed.map_or(Verdict::Depends(text), |(_, holds)| verdict(*holds))
            }
            (Self::Not(rule), _) => match rule.matches(request) {
                Verdict::Yes => Verdict::No,
                Verdict::No => Verdict::Yes,
                open => open,
            },
            (Self::All(rules), _) => combine(rules, request, Verdict::No, Verdict::Yes),
            (Self::Any(rules), _) => combine(rules, request, Verdict::Yes, Verdict::No),
        }
    }

    /// Whether some request for `host` could match. The empty name stands for a host that no rule names.
    pub fn may_serve(&self, host: &str) -> bool {
        self.matches(&Request { host, path: None, assumed: &[] }) != Verdict::No
    }

    pub fn hosts(&self) -> BTreeSet<&str> {
        self.texts(|matcher| matches!(matcher, Self::Host(_)))
    }

    pub fn paths(&self) -> BTreeSet<&str> {
        self.texts(|matcher| matches!(matcher, Self::Path(_) | Self::Prefix(_)))
    }

    pub fn other_matchers(&self) -> BTreeSet<&str> {
        self.texts(|matcher| matches!(matcher, Self::Other(_)))
    }

    fn texts(&self, is_wanted: fn(&Self) -> bool) -> BTreeSet<&str> {
        match self {
            Self::Not(rule) => rule.texts(is_wanted),
            Self::All(rules) | Self::Any(rules) => rules.iter().flat_map(|rule| rule.texts(is_wanted)).collect(),
            Self::Host(text) | Self::Path(text) | Self::Prefix(text) | Self::Other(text) => {
                is_wanted(self).then_some(text.as_str()).into_iter().collect()
            }
        }
    }
}

/// Whether a [`Rule::Host`] matches `host`.
pub fn covers(name: &str, host: &str) -> bool {
    name == host || name.strip_prefix("*.").is_some_and(|domain| host.split_once('.').is_some_and(|it| it.1 == domain))
}

/// One `decisive` part settles the whole. With none, and none open, the whole is `otherwise`.
fn combine<'a>(rules: &'a [Rule], request: &Request, decisive: Verdict<'a>, otherwise: Verdict<'a>) -> Verdict<'a> {
    let mut result = otherwise;
    for verdict in rules.iter().map(|rule| rule.matches(request)) {
        if verdict == decisive {
            return decisive;
        } else if result == otherwise {
            result = verdict;
        }
    }
    result
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn separated<T>(&mut self, separator: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn any(&mut self, depth: usize) -> Option<Rule> {
        self.separated("||", |parser| parser.separated("&&", |parser| parser.term(depth)).map(Rule::All)).map(Rule::Any)
    }

    fn term(&mut self, depth: usize) -> Option<Rule> {
        if depth > MAX_DEPTH {
            None
        } else if self.take("!") {
            Some(Rule::Not(self.term(depth + 1)?.into()))
        } else if self.take("(") {
            self.any(depth + 1).filter(|_| self.take(")"))
        } else {
            self.matcher()
        }
    }

    fn matcher(&mut self) -> Option<Rule> {
        let (name, rest) = self.rest.split_once('(')?;
        let name =
            Some(name.trim()).filter(|name| !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphabetic()))?;
        self.rest = rest;
        let arguments = self.separated(",", Self::string).filter(|_| self.take(")"))?;
        // Traefik 2 takes several arguments, and reads braces in them as a regular expression.
        let each = |rule: fn(&str) -> Rule| Rule::Any(arguments.iter().map(|argument| rule(argument)).collect());
        let is_literal = !arguments.iter().any(|argument| argument.is_empty() || argument.contains('{'));
        Some(match name.to_ascii_lowercase().as_str() {
            "host" | "hostheader" | "hostsni" if is_literal => each(Rule::host),
            "path" if is_literal => each(|path| Rule::Path(path.to_owned())),
            "pathprefix" if is_literal => each(|path| Rule::Prefix(path.to_owned())),
            _ => Rule::Other(format!("{name}(`{}`)", arguments.join("`, `"))),
        })
    }

    /// A string of Go's: raw between backticks, or between double quotes with escapes much like JSON's.
    fn string(&mut self) -> Option<String> {
        if self.take("`") {
            let (text, rest) = self.rest.split_once('`')?;
            self.rest = rest;
            return Some(text.to_owned());
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next()?.ok()?;
        self.rest = self.rest.get(strings.byte_offset()..)?;
        Some(text)
    }
}
