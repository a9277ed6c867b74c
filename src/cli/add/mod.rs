//! `doorstep add`: its steps, in order.

mod args;
mod questions;
mod render;

pub use self::args::Args;
use self::questions::Questions;
use self::render::Added;
use super::output::{self, CommandError, Exit};
use super::password;
use crate::settings::{self, DEFAULT_FILE, Fault, Files, Problem, Sources};
use crate::tools::add::{self, Draft, FirstUser, Outcome, Service, SettingsFile, Table};
use crate::tools::doctor;

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let sources = &args.settings.sources;
    let file =
        SettingsFile::open(sources.file.as_deref().unwrap_or(DEFAULT_FILE.as_ref())).map_err(CommandError::usage)?;
    let draft = Draft::new(&file, &args.name)?;
    let existing = file.path.exists().then(|| file.path.clone());
    let socket = settings::control_socket(&Sources { file: existing, ..sources.clone() })?;
    let service = Service { file: &file.path, socket };
    if args.start && !service.is_installed() {
        let what = format!("--start is for the service, which reads only {DEFAULT_FILE}");
        return Err(CommandError::usage(Fault::new(what, "leave out --start or --config")));
    }
    if !args.dry_run {
        file.check_writable().map_err(CommandError::failed)?;
    }

    let mut questions = Questions::new(&draft, &args)?;
    questions.ask_for_route()?;
    questions.ask_for_login(service.socket.as_deref())?;
    let table = add::with_cluster_keys(&draft, add::with_listen(&draft, &questions.table)?)?;
    let alone = draft.load_alone(&table)?;
    add::check_route_is_free(&alone).map_err(CommandError::usage)?;
    add::check_stated(&alone.apps[0]).map_err(CommandError::usage)?;
    let route_warnings = add::check_route(&alone)?;
    let mut table = add::share(&draft, table);
    let user = questions.user.as_deref().map(|name| FirstUser::new(&draft, &alone.apps[0], name));
    let user = user.transpose().map_err(CommandError::usage)?;
    user.iter().try_for_each(|user| user.keep_out_of_others(&draft, &mut table)).map_err(CommandError::usage)?;
    let survey = doctor::survey(&alone, service.socket.as_deref())
        .map_err(|error| CommandError::failed(format!("cannot probe the app: {error}")))?;
    add::check_claim(&alone.apps[0], &survey).map_err(CommandError::failed)?;
    let mut added = Added::new(&draft, &table, &alone, user.as_ref(), survey);
    added.warnings.extend(route_warnings);
    if args.dry_run {
        return added.print(args.json);
    }

    let user = user.filter(|user| user.is_new);
    let user = user.map(|user| password::read_new(&user.name).map(|typed| user.with_password(typed))).transpose()?;
    let may_start = args.start || questions.ask_to_start(&service)?;
    questions.confirm(&draft.lines(&table))?;
    let outcome = commit(&draft, &table, user.as_ref(), &service, may_start, &mut added)?;
    added.finish(
        outcome,
        service.next_commands(outcome, &draft.name, questions.user.as_deref(), alone.control_socket.is_some()),
    );
    added.print(args.json)?;
    if may_start && !matches!(outcome, Outcome::Started | Outcome::Reloaded) {
        output::print_error("the app was added, but the service did not start; see `journalctl -u doorstep`");
        return Ok(Exit::Failed);
    }
    Ok(Exit::Success)
}

/// Writes the user and the settings, and has the proxy read them. After a failure, both files are as they were.
fn commit(
    draft: &Draft,
    table: &Table,
    user: Option<&FirstUser>,
    service: &Service,
    may_start: bool,
    added: &mut Added,
) -> Result<Outcome, CommandError> {
    let Some(user) = user else { return write_settings(draft, table, service, may_start) };
    let mut write_user = || {
        let warnings = user.write().map_err(CommandError::failed)?;
        added.warnings.extend(warnings.into_iter().map(Problem::from));
        Ok::<_, CommandError>(())
    };
    if user.apps_to_limit.is_empty() {
        write_user()?;
        return write_settings(draft, table, service, may_start).inspect_err(|_| user.take_back());
    }
    // The proxy follows the users file, so it must have the other apps' lists before it sees the name.
    let outcome = write_settings(draft, table, service, may_start)?;
    if outcome == Outcome::Unknown {
        added.postpone_user(service.add_user_command(&user.name, &user.file));
        return Ok(outcome);
    }
    write_user().map(|()| outcome).inspect_err(|_| {
        let _ = draft.file.restore(&draft.bytes(table)).map(|()| service.apply(false));
    })
}

fn write_settings(draft: &Draft, table: &Table, service: &Service, may_start: bool) -> Result<Outcome, CommandError> {
    draft.load(table, Files::Check)?;
    let bytes = draft.bytes(table);
    draft.file.write(&bytes).map_err(CommandError::failed)?;
    service.apply_or_restore(draft.file, &bytes, may_start).map_err(CommandError::failed)
}
