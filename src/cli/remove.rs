//! `doorstep remove`.

use serde::Serialize;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::settings::{self, DEFAULT_FILE};
use crate::text::printable;
use crate::tools::add::{Outcome, Service, SettingsFile};
use crate::tools::remove::Removal;
use crate::tools::{command, manifests};

#[derive(clap::Args)]
#[command(mut_arg("app", |app| app.hide(true)))]
pub struct Args {
    /// The app's name
    name: String,
    /// Go on although another app would then publish the same program without this one's login
    #[arg(long)]
    allow_weaker: bool,
    /// Print the lines and the commands, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingsArgs<false>,
}

/// The field names are the JSON of `doorstep remove`, and must stay.
#[derive(Serialize)]
struct Removed {
    app: String,
    file: String,
    lines: String,
    /// `None` after a dry run, and for the file's last app.
    proxy: Option<Outcome>,
    next: Vec<String>,
    /// The app's file in a folder from `manifests --out`.
    manifest_file: String,
    /// Deletes the objects that were applied without `cluster.device`.
    delete_unlabelled: String,
    notes: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let sources = &args.settings.sources;
    let path = sources.file.as_deref().unwrap_or(DEFAULT_FILE.as_ref());
    let file = SettingsFile::open(path).map_err(CommandError::usage)?;
    let removal = Removal::new(&file, &args.name)?;
    if !args.allow_weaker {
        removal.check_nothing_opens().map_err(CommandError::failed)?;
    }
    let service = Service { file: path, socket: settings::control_socket(sources)? };
    if !args.dry_run {
        file.check_writable().and_then(|()| file.write(&removal.bytes)).map_err(CommandError::failed)?;
    }
    let proxy = (!args.dry_run && !removal.is_last()).then(|| service.apply_or_restore(&file, &removal.bytes, false));
    let proxy = proxy.transpose().map_err(CommandError::failed)?;
    let removed = Removed::new(&removal, &service, proxy);
    if args.json {
        output::print_report(true, &[], &removed)?;
    } else {
        output::print(&removed.render(args.dry_run))?;
    }
    Ok(Exit::Success)
}

impl Removed {
    fn new(removal: &Removal, service: &Service, proxy: Option<Outcome>) -> Self {
        let (app, file) = (&removal.app, Some(service.file));
        let (mut next, mut notes) = (Vec::new(), Vec::new());
        if removal.is_last() {
            notes.push("doorstep cannot run without an app, so it serves this last one until you stop it.".into());
            next.extend(service.is_installed().then(|| "sudo systemctl disable --now doorstep".into()));
        } else if proxy == Some(Outcome::Unknown) {
            next.push(command::for_file("reload", file));
        }
        next.push(removal.delete_command(app.cluster.device.as_deref()));
        if removal.changes_other_routes() {
            next.push(format!("{} | kubectl apply -f -", command::for_file("manifests", file)));
        }
        let (name, delete_unlabelled) = (removal.object_name(), removal.delete_command(None));
        notes.push(match app.cluster.device {
            Some(_) => format!(
                "If {name} was last applied before cluster.device was set, it has no label and stays. Then run:\n  \
                 {delete_unlabelled}"
            ),
            None => format!("Without cluster.device, {name} has no label. See first that it is not another Pi's."),
        });
        let login_files = app.auth.iter().flat_map(|auth| [&auth.users_file, &auth.tokens_file]).flatten();
        notes.extend(login_files.map(|path| format!("{} stays.", path.display())));
        notes.extend(app.cluster.standby.map(|_| "Remove the app on the other Pi too.".into()));
        Self {
            app: app.name.clone(),
            file: service.file.display().to_string(),
            lines: removal.lines.clone(),
            proxy,
            next,
            manifest_file: manifests::file_name(&name),
            delete_unlabelled,
            notes,
        }
    }

    fn render(&self, is_dry_run: bool) -> String {
        let indented = |text: &str| text.lines().map(|line| format!("  {}\n", printable(line))).collect::<String>();
        let (app, file) = (&self.app, printable(&self.file));
        let (heading, outcome) = match is_dry_run {
            true => (format!("This would remove {app} from {file}"), "Nothing was changed. "),
            false => (format!("{}: removed {app} from {file}", Palette::stdout().good("ok")), ""),
        };
        let outcome = self.proxy.map_or(outcome.to_owned(), |proxy| format!("{} ", proxy.in_words()));
        let notes: String =
            self.notes.iter().flat_map(|note| note.lines()).map(|it| format!("{}\n", printable(it))).collect();
        format!(
            "{heading}:\n\n{}\n{outcome}Next:\n{}If the objects are in Git, delete {} there instead, and run \
             `doorstep manifests --out` again if other apps remain.\n{notes}",
            indented(&self.lines),
            indented(&self.next.join("\n")),
            self.manifest_file,
        )
    }
}
