//! `doorstep manifests`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::output::{self, CommandError, Exit, Palette};
use super::source::SettingsArgs;
use crate::kube_objects::document::yaml_stream;
use crate::settings::{Files, Problem, all_notices};
use crate::text::printable;
use crate::tools::manifests::options::Options;
use crate::tools::manifests::{self, Generated, kustomize};

#[derive(clap::Args)]
pub struct Args {
    /// Write a file for each app and a kustomization.yaml, instead of printing
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    out: Option<PathBuf>,
    /// Print the objects as a JSON List; with --out, report in JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    settings: SettingsArgs,
}

pub fn run(args: Args) -> Result<Exit, CommandError> {
    let generated = manifests::generate(&args.settings.load(Files::Skip)?, &args.options)?;
    if let Some(out) = &args.out {
        return write(out, generated, args.json);
    }
    output::print_problems(&generated.warnings, false);
    let documents = generated.bundles.iter().flat_map(|bundle| &bundle.documents);
    if args.json {
        let items: Vec<_> = documents.map(|document| &document.json).collect();
        output::print_json(&json!({ "apiVersion": "v1", "kind": "List", "items": items }))?;
    } else {
        output::print(&yaml_stream(documents))?;
    }
    Ok(Exit::Success)
}

fn write(out: &Path, Generated { bundles, mut warnings }: Generated, as_json: bool) -> Result<Exit, CommandError> {
    let written = kustomize::write(out, &bundles).map_err(CommandError::failed)?;
    warnings.extend(written.warnings.into_iter().map(|fault| Problem::unplaced("--out", fault)));
    let files: Vec<_> = written.files.iter().map(|name| out.join(name).display().to_string()).collect();
    if as_json {
        output::print_report(true, &all_notices(&warnings), &json!({ "files": files }))?;
    } else {
        output::print_problems(&warnings, false);
        output::print(&format!("{}: wrote {}\n", Palette::stdout().good("ok"), printable(&files.join(", "))))?;
    }
    Ok(Exit::Success)
}
