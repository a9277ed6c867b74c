//! Asks on a terminal for what the flags leave out. Elsewhere, what is missing is an error that names its flag.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use dialoguer::Input;

use super::args::Args;
use crate::cli::output::CommandError;
use crate::settings::{AnyKey, ClusterFlags, Fault, KeySpec, Mode, Shape, keys, values};
use crate::text::printable;
use crate::tools::add::{self, Draft, Service, Table};
use crate::tools::doctor::{self, Check, Listening};
use crate::tools::users;

pub struct Questions<'a> {
    draft: &'a Draft<'a>,
    is_terminal: bool,
    has_asked: bool,
    pub table: Table,
    /// The first user of doorstep's own login.
    pub user: Option<String>,
}

#[derive(Clone, Copy)]
enum Guard {
    Password,
    Forward,
    Traefik,
    App,
    Nobody,
}

const GUARDS: [(Guard, &str); 5] = [
    (Guard::Password, "doorstep, with a name and a password"),
    (Guard::Forward, "A forward-auth service, such as Authelia or oauth2-proxy"),
    (Guard::Traefik, "A Middleware in Traefik"),
    (Guard::App, "The app itself"),
    (Guard::Nobody, "Nobody: it is meant for everyone"),
];

type Answered<T> = Result<T, CommandError>;

impl<'a> Questions<'a> {
    pub fn new(draft: &'a Draft<'a>, args: &Args) -> Answered<Self> {
        let is_terminal = !args.json && io::stdin().is_terminal() && io::stderr().is_terminal();
        let mut table = args.table(draft).map_err(CommandError::usage)?;
        add::inherit(draft, &mut table);
        Ok(Self { draft, is_terminal, has_asked: false, table, user: args.user.clone() })
    }

    pub fn ask_for_route(&mut self) -> Answered<()> {
        if !self.table.has(&keys::UPSTREAM) {
            self.ask_for_upstream()?;
        }
        if !self.table.has(&keys::PUBLIC_URL) && !self.is_tcp() {
            self.require(&keys::PUBLIC_URL, "the URL that visitors type", "https://app.example.org")?;
            let sibling = self.draft.others.iter().flat_map(|app| &app.http.public_urls).next();
            let domain = sibling.and_then(|site| site.name.split_once('.')).filter(|(_, rest)| rest.contains('.'));
            let guess = domain.map(|(_, domain)| format!("https://{}.{domain}", self.draft.name.to_ascii_lowercase()));
            self.ask_for_key(&keys::PUBLIC_URL, "The URL that visitors will type", guess)?;
        }
        let lists: [&KeySpec; _] = [&keys::ALLOW, &keys::ALLOW_FILE];
        if !lists.iter().any(|key| self.draft.has(&self.table, key)) {
            self.require(&keys::ALLOW, "the nodes' addresses", "192.0.2.0/28")?;
            let question = "The nodes' addresses, as `kubectl get nodes -o wide` shows them";
            self.ask_for_key(&keys::ALLOW, question, None)?;
        }
        if self.is_tcp() { self.ask_for_tcp_route() } else { Ok(()) }
    }

    /// Traefik tells TCP routes apart by the name in the visitor's TLS, or else by their entry point.
    fn ask_for_tcp_route(&mut self) -> Answered<()> {
        let has_tls =
            self.table.get(&keys::PUBLIC_URL).is_some_and(|url| url.to_ascii_lowercase().contains("https://"));
        let route = self
            .table
            .get(&keys::CLUSTER_ROUTE)
            .map(str::to_owned)
            .or(self.draft.outline.default_value(&keys::CLUSTER_ROUTE));
        if has_tls || self.table.has(&keys::CLUSTER_ENTRYPOINT) || route.is_some_and(|it| values::is_none(&it)) {
            return Ok(());
        }
        if !self.is_terminal {
            let remedy = "pass --entrypoint NAME for one of Traefik's that is for this app alone, or --public-url \
                          https://HOST if its clients speak TLS";
            return Err(CommandError::usage(Fault::new("nothing says how visitors reach this TCP app", remedy)));
        }
        let rows = ["On a port of its own in Traefik".into(), "By a host name, over TLS".into()];
        match self.select("How will visitors reach the app?", &rows, Some(0))? {
            0 => self.ask_for_key(
                &keys::CLUSTER_ENTRYPOINT,
                "The name of that entry point",
                Some(self.draft.name.clone()),
            ),
            _ => self.ask_for_key(&keys::PUBLIC_URL, "The URL, such as https://db.example.org", None),
        }
    }

    fn is_tcp(&self) -> bool {
        self.table.get(&keys::MODE).is_some_and(|mode| mode.eq_ignore_ascii_case("tcp"))
    }

    fn ask_for_upstream(&mut self) -> Answered<()> {
        let found = add::loopback_listeners(self.draft);
        let mut rows: Vec<_> = found.iter().map(|(upstream, socket)| row(&upstream.to_string(), socket)).collect();
        if !self.is_terminal {
            let rows: String = rows.iter().map(|row| format!("\n  {row}")).collect();
            let remedy = match rows.is_empty() {
                true => "pass --upstream 127.0.0.1:PORT; nothing new listens on loopback now".to_owned(),
                false => format!("pass --upstream with one of these, which listen on loopback now:{rows}"),
            };
            return Err(CommandError::usage(Fault::new("the app's address is missing", remedy)));
        }
        let name = self.draft.name.to_ascii_lowercase();
        let likely = rows.iter().position(|row| row.to_ascii_lowercase().contains(&name));
        rows.push("Another address".into());
        show_menu("Where does the app listen?", &rows);
        let check = |text: &str| match row_index(text, &rows) {
            Err(remedy) if !is_address(text) => Err(format!("{remedy}, or the app's port")),
            _ => Ok(()),
        };
        let answer = self.input("Number", likely.map(|index| (index + 1).to_string()), check)?;
        let Ok(index) = row_index(&answer, &rows) else {
            self.table.set(&keys::UPSTREAM, answer);
            return Ok(());
        };
        match found.get(index) {
            Some((upstream, socket)) => {
                self.table.set(&keys::UPSTREAM, upstream);
                if socket.is_tcp && !self.table.has(&keys::MODE) {
                    self.table.set(&keys::MODE, Mode::Tcp.as_str());
                }
                Ok(())
            }
            None => self.ask_for_key(&keys::UPSTREAM, "The app's port or address, such as 127.0.0.1:3000", None),
        }
    }

    pub fn ask_for_login(&mut self, control_socket: Option<&Path>) -> Answered<()> {
        if self.is_terminal && self.user.is_none() && !add::is_stated(self.draft, &self.table) {
            self.tell_of_app(control_socket)?;
            let guards = &GUARDS[if self.is_tcp() { 3.. } else { 0.. }];
            let rows: Vec<_> = guards.iter().map(|(_, row)| row.to_string()).collect();
            let chosen = self.select("Who asks visitors for a login?", &rows, (!self.is_tcp()).then_some(0))?;
            self.ask_for_guard(guards[chosen].0)?;
        }
        if let Some(name) = &self.user {
            users::check_name(name).map_err(CommandError::usage)?;
            add::with_user(self.draft, &mut self.table, name);
        }
        Ok(())
    }

    /// What an anonymous visitor would get, so that the user can choose.
    fn tell_of_app(&self, control_socket: Option<&Path>) -> Answered<()> {
        let alone = self.draft.load_alone(&add::with_listen(self.draft, &self.table)?)?;
        let Ok(survey) = doctor::survey(&alone, control_socket) else { return Ok(()) };
        let known = survey.known.map(|name| format!("This is {name}. ")).unwrap_or_default();
        let is_told = |line: &&doctor::Line| {
            line.id == Check::AnonymousAccess || line.id == Check::UpstreamUp && line.result.is_finding()
        };
        let seen = survey.lines.iter().find(is_told).map(|line| format!("Seen just now: {}.", line.message));
        let _ = writeln!(io::stderr(), "{known}{}", printable(&seen.unwrap_or_default()));
        Ok(())
    }

    fn ask_for_guard(&mut self, guard: Guard) -> Answered<()> {
        match guard {
            Guard::Password => {
                let check = |name: &str| users::check_name(name).map_err(|fault| fault.remedy);
                self.user = Some(self.input("The name of a user, new or not, who may enter", None, check)?);
            }
            Guard::Forward => {
                let question = "The service's endpoint, such as http://127.0.0.1:9091/api/authz/forward-auth";
                self.ask_for_key(&keys::AUTH_FORWARD, question, None)?;
            }
            Guard::Traefik => {
                self.table.set(&keys::LOGIN, "traefik");
                if !self.draft.has(&self.table, &keys::CLUSTER_MIDDLEWARE) {
                    self.ask_for_key(&keys::CLUSTER_MIDDLEWARE, "The Middleware's name", None)?;
                }
                if !self.draft.has(&self.table, &keys::CLUSTER_NAMESPACE) {
                    let question = "Its namespace, which the route will share";
                    self.ask_for_key(&keys::CLUSTER_NAMESPACE, question, Some("default".into()))?;
                }
            }
            Guard::App => self.table.set(&keys::LOGIN, "app"),
            Guard::Nobody => {
                if !self.agree("Anyone who can reach Traefik will be able to use the app. Is that meant?", false)? {
                    return Err(stopped());
                }
                self.table.set(&keys::LOGIN, "none");
            }
        }
        Ok(())
    }

    /// Those who gave every answer as a flag are asked nothing more, here or in [`Self::confirm`].
    pub fn ask_to_start(&mut self, service: &Service) -> Answered<bool> {
        let has_systemd = Path::new("/run/systemd/system").is_dir();
        let is_due = self.has_asked && has_systemd && service.is_installed() && service.is_running() == Some(false);
        Ok(is_due && self.agree("doorstep is not running. Enable and start the service afterwards?", true)?)
    }

    pub fn confirm(&mut self, lines: &str) -> Answered<()> {
        if !self.has_asked {
            return Ok(());
        }
        let _ = writeln!(io::stderr(), "\n{lines}");
        let question = format!("Add this to {}?", printable(&self.draft.file.path.to_string_lossy()));
        self.agree(&question, true)?.then_some(()).ok_or_else(stopped)
    }

    fn require(&self, key: &KeySpec, what: &str, example: &str) -> Answered<()> {
        let fault = Fault::new(format!("{what} must be given"), format!("pass --{} {example}", key.flag()));
        self.is_terminal.then_some(()).ok_or_else(|| CommandError::usage(fault))
    }

    /// Asks again until the key takes the answer.
    fn ask_for_key(&mut self, key: &dyn AnyKey, question: &str, default: Option<String>) -> Answered<()> {
        let check = |text: &str| match key.shape {
            _ if values::is_none(text) || values::split(text).next().is_none() => Err("this needs an answer".into()),
            _ if key.name == keys::UPSTREAM.name => ClusterFlags::check(key, &add::full_upstream(text)).map(drop),
            Shape::List => values::split(text).try_for_each(|item| ClusterFlags::check(key, item).map(drop)),
            _ => ClusterFlags::check(key, text).map(drop),
        };
        let answer = self.input(question, default, check)?;
        self.table.set(key, answer);
        Ok(())
    }

    fn input(
        &mut self,
        question: &str,
        default: Option<String>,
        check: impl Fn(&str) -> Result<(), String>,
    ) -> Answered<String> {
        self.has_asked = true;
        let check = |text: &String| check(text.trim()).map_err(|remedy| printable(&remedy).into_owned());
        let input = Input::new().with_prompt(question).validate_with(check);
        let input = if let Some(default) = default { input.default(default) } else { input };
        input.interact_text().map(|text| text.trim().to_owned()).map_err(unanswered)
    }

    /// By number. The library's menus and confirmations hide the cursor, and Ctrl-C would leave it hidden.
    fn select(&mut self, question: &str, rows: &[String], default: Option<usize>) -> Answered<usize> {
        show_menu(question, rows);
        let default = default.map(|index| (index + 1).to_string());
        let answer = self.input("Number", default, |text| row_index(text, rows).map(drop))?;
        row_index(&answer, rows).map_err(CommandError::usage)
    }

    fn agree(&mut self, question: &str, default: bool) -> Answered<bool> {
        let word = |text: &str| match text.to_ascii_lowercase().as_str() {
            "y" | "yes" => Ok(true),
            "n" | "no" => Ok(false),
            _ => Err("type yes or no".to_owned()),
        };
        let answer =
            self.input(question, Some(if default { "yes" } else { "no" }.into()), |text| word(text).map(drop))?;
        word(&answer).map_err(CommandError::usage)
    }
}

fn show_menu(question: &str, rows: &[String]) {
    let list: String = (1..).zip(rows).map(|(number, row)| format!("{number:>3}. {row}\n")).collect();
    let _ = write!(io::stderr(), "{question}\n{list}");
}

fn row_index(text: &str, rows: &[String]) -> Result<usize, String> {
    let index = text.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
    index.filter(|&index| index < rows.len()).ok_or_else(|| format!("type a number from 1 to {}", rows.len()))
}

/// Whether an answer to the menu is an upstream. A number below 80 is more likely a mistyped row.
fn is_address(text: &str) -> bool {
    !text.parse::<u16>().is_ok_and(|number| number < 80)
        && !values::is_none(text)
        && ClusterFlags::check(&keys::UPSTREAM, &add::full_upstream(text)).is_ok()
}

fn row(upstream: &str, socket: &Listening) -> String {
    let known = socket.known.map(|name| format!("{name}: ")).unwrap_or_default();
    let wide = if socket.address.ip().is_unspecified() { ", on every address" } else { "" };
    format!("{upstream:<16} {known}{}{wide}", printable(&socket.owner))
}

fn stopped() -> CommandError {
    CommandError::failed("stopped, and nothing was changed".to_owned())
}

fn unanswered(error: dialoguer::Error) -> CommandError {
    CommandError::failed(format!("cannot read the answer, so nothing was changed: {error}"))
}
