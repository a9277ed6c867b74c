//! `doorstep pair`.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use crate::kube_objects::names::{self, CLIENT_NAME, DEFAULT_SECRET, SERVER_NAME};
use crate::settings::{Files, Settings, Sources};
use crate::text::{printable, shell_path};
use crate::tools::pair::secrets::Placement;
use crate::tools::pair::{self, PairAction, Paired};

/// Where the printed commands install the files on the Pi.
const TLS_FOLDER: &str = "/etc/doorstep/tls";

#[derive(clap::Args)]
pub struct Args {
    /// The folder for the files; it is made if need be
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: PathBuf,
    /// Replace both certificates, under the CA that the folder holds
    #[arg(long, conflicts_with = "force")]
    renew: bool,
    /// Replace everything in the folder, the CA too
    #[arg(long)]
    force: bool,
    /// How long the two certificates last
    #[arg(long, default_value_t = 730, value_parser = clap::value_parser!(u64).range(1..=7300))]
    days: u64,
    /// The namespaces of the apps' routes; each gets the Secret [default: as before, and those in the settings]
    #[arg(long, short, value_name = "NAME", value_delimiter = ',', value_parser = names::label)]
    namespace: Vec<String>,
    /// The Secret's name [default: as before, else doorstep-tls]
    #[arg(long, value_name = "NAME", value_parser = names::subdomain)]
    secret: Option<String>,
    /// The settings file, for the apps' namespaces [default: /etc/doorstep/doorstep.toml, if it can be read]
    #[arg(long, short, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Report in JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct NextStep {
    id: &'static str,
    text: &'static str,
    /// Commands, or lines of the settings file.
    lines: Vec<String>,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let action = match (args.renew, args.force) {
        (true, _) => PairAction::Renew,
        (_, true) => PairAction::Replace,
        _ => PairAction::Create,
    };
    let namespaces_of_apps = namespaces_of_apps(args.config)?;
    let placement = Placement { name: args.secret, namespaces: args.namespace, namespaces_of_apps };
    let paired =
        pair::write(&args.out, action, args.days, placement, SystemTime::now()).map_err(CommandError::failed)?;
    let (steps, warnings) = (steps(&args.out, &paired), warnings(&args.out, &paired));
    if args.json {
        let report = json!({
            "renewed": paired.action == PairAction::Renew,
            "files": paired.files.iter().map(|name| args.out.join(name).display().to_string()).collect::<Vec<_>>(),
            "ca": { "expires": paired.ca.expiry() },
            "server": { "name": SERVER_NAME, "expires": paired.certificates.expiry() },
            "client": { "name": CLIENT_NAME, "expires": paired.certificates.expiry() },
            "secret": { "name": paired.placement.name(), "namespaces": paired.placement.namespaces },
            "steps": steps,
        });
        output::print_report(true, &warnings.into_iter().map(Into::into).collect::<Vec<_>>(), &report)?;
    } else {
        output::print(&render(&args.out, &paired, &steps, &warnings))?;
    }
    Ok(Exit::Success)
}

/// `pair` often runs before there are any settings, or away from the Pi, so only a file that is named has to load.
fn namespaces_of_apps(named: Option<PathBuf>) -> Result<Vec<String>, CommandError> {
    let file = named.clone().or_else(|| std::env::var_os("DOORSTEP_CONFIG").map(PathBuf::from));
    match Settings::load(&Sources { file, ..Sources::default() }, Files::Skip) {
        Ok(settings) => Ok(settings.apps.iter().filter_map(|app| app.cluster.namespace.clone()).collect()),
        Err(invalid) if named.is_some() => Err(invalid.into()),
        Err(_) => Ok(Vec::new()),
    }
}

fn steps(out: &Path, paired: &Paired) -> Vec<NextStep> {
    let file = |name| shell_path(&out.join(name));
    let pi_files = ["ca.crt", "server.crt", "server.key"].map(file).join(" ");
    let (apply_text, apply_flag) = match paired.placement.namespaces[..] {
        [] => ("Give Traefik its Secret, in the namespace of each app's route:", " --namespace NAMESPACE"),
        _ => ("Give Traefik its Secret:", ""),
    };
    let install = NextStep {
        id: "install",
        text: "On the Pi, install these three files (copy only them over, if this is another machine):",
        lines: vec![format!("sudo install -D -o root -g doorstep -m 0640 -t {TLS_FOLDER} {pi_files}")],
    };
    let secret = NextStep {
        id: "secret",
        text: apply_text,
        lines: vec![format!("kubectl apply --server-side{apply_flag} -f {}", file("secrets.yaml"))],
    };
    if paired.action != PairAction::Create {
        return vec![install, secret];
    }
    let mut settings = NextStep {
        id: "settings",
        text: "Add these lines to /etc/doorstep/doorstep.toml, under [defaults], so that every app has them:",
        lines: vec![
            format!("tls.cert = \"{TLS_FOLDER}/server.crt\""),
            format!("tls.key = \"{TLS_FOLDER}/server.key\""),
            format!("tls.client_ca = \"{TLS_FOLDER}/ca.crt\""),
            format!("tls.client_names = [\"{CLIENT_NAME}\"]"),
        ],
    };
    let name = paired.placement.name();
    settings.lines.extend((name != DEFAULT_SECRET).then(|| format!("cluster.secret = \"{name}\"")));
    let switch = NextStep {
        id: "switch",
        text: "Switch the live route, then the Pi; the app is down in between. This stops if the route would get weaker:",
        lines: vec![switch_route(&paired.placement), "sudo systemctl reload-or-restart doorstep".into()],
    };
    vec![install, settings, secret, switch]
}

/// The route may have been made with flags that the settings lack, so it is compared with the live one first.
fn switch_route(placement: &Placement) -> String {
    let namespace = match &placement.namespaces[..] {
        [only] => format!(" -n {only}"),
        _ => String::new(),
    };
    format!(
        "doorstep manifests | kubectl get{namespace} -f - --ignore-not-found -o json | \
         doorstep manifests --replaces - | kubectl apply{namespace} -f -"
    )
}

fn warnings(out: &Path, paired: &Paired) -> Vec<String> {
    let mut warnings =
        vec!["secrets.yaml holds a private key. Put it into Git only encrypted, with SOPS or Sealed Secrets.".into()];
    let full_path = out.canonicalize().unwrap_or_default();
    if let Some(checkout) = full_path.ancestors().find(|folder| folder.join(".git").exists()) {
        warnings
            .push(format!("The keys are in the Git checkout {}. Move them out, or ignore them.", shell_path(checkout)));
    }
    if paired.action == PairAction::Replace {
        warnings.push("The CA is new, so requests fail from the first step until the second is done.".into());
    }
    if paired.is_cut_short {
        warnings.push("The certificates expire early, with their CA. Make a new one with --force before then.".into());
    }
    warnings
}

fn render(out: &Path, paired: &Paired, steps: &[NextStep], warnings: &[String]) -> String {
    let palette = Palette::stdout();
    let folder = printable(&shell_path(out)).into_owned();
    let (expiry, ca_expiry) = (&paired.certificates.expiry()[..10], &paired.ca.expiry()[..10]);
    let (done, ca_note) = match paired.action {
        PairAction::Renew => ("renewed both certificates", ", unchanged"),
        _ => ("made a CA and two certificates", ""),
    };
    let mut text = format!(
        "{}: {done} in {folder}\n  \
         ca.crt, ca.key          the CA{ca_note}, until {ca_expiry}\n  \
         server.crt, server.key  for the Pi, as {SERVER_NAME}, until {expiry}\n  \
         client.crt, client.key  for Traefik, as {CLIENT_NAME}, until {expiry}\n  \
         secrets.yaml            Traefik's files, as the Secret {}\n\n{}\n",
        palette.good("ok"),
        paired.placement.name(),
        palette.heading("Next steps"),
    );
    for (number, step) in (1..).zip(steps) {
        text += &format!("{number}. {}\n", step.text);
        text.extend(step.lines.iter().map(|line| format!("     {}\n", printable(line))));
    }
    if paired.action != PairAction::Create {
        text += "Both sides pick the new files up by themselves.\n";
    }
    text += &format!(
        "\nKeep the folder private, and best off the Pi: whoever has ca.key can make a certificate that the Pi accepts. Before {expiry}, run:\n     \
         doorstep pair --renew --out {folder}\n\n"
    );
    text.extend(warnings.iter().map(|warning| format!("{}: {}\n", palette.caution("warning"), printable(warning))));
    text
}
