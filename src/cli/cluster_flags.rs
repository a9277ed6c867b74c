//! A flag of `manifests` for each `cluster.*` key.

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};

use crate::settings::cluster::{CONFLICTING_KEYS, short_flag};
use crate::settings::values::is_none;
use crate::settings::{AnyKey, ClusterFlags, KeySpec, RouteApi, Shape, keys};

pub struct ClusterArgs(pub ClusterFlags);

fn flag(key: &'static dyn AnyKey) -> Option<Arg> {
    let name = short_flag(key)?;
    let default = key.shown_default().map(|default| format!(" [default: {default}]")).unwrap_or_default();
    let arg = Arg::new(name.clone())
        .long(name)
        .short((key.name == keys::CLUSTER_NAMESPACE.name).then_some('n'))
        .help(format!("{}{default}", key.help))
        .help_heading("The route (--dns-target beats the key cluster.dns_target, and so on)");
    let with_value =
        |arg: Arg| arg.value_name(key.value_name).value_parser(|text: &str| ClusterFlags::check(key, text));
    Some(match key.shape {
        Shape::Switch => arg.action(ArgAction::SetTrue),
        Shape::List => with_value(arg).action(ArgAction::Append).value_delimiter(','),
        _ if key.name == keys::CLUSTER_ROUTE.name => {
            with_value(arg).value_parser(PossibleValuesParser::new(RouteApi::words())).ignore_case(true)
        }
        _ => with_value(arg),
    })
}

impl clap::Args for ClusterArgs {
    fn augment_args(command: Command) -> Command {
        let no_login: [&KeySpec; 2] = [&keys::CLUSTER_NO_AUTH, &keys::CLUSTER_MIDDLEWARE];
        let conflicts = CONFLICTING_KEYS.into_iter().chain([no_login]).map(|pair| pair.map(short_flag));
        let conflicts: Vec<_> = conflicts.filter_map(|[one, other]| one.zip(other)).collect();
        command.args(keys::KEYS.into_iter().filter_map(flag).map(|arg| {
            let id = arg.get_id().clone();
            arg.conflicts_with_all(conflicts.iter().filter(|(one, _)| id == **one).map(|(_, other)| other))
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ClusterArgs {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let values = |key: &KeySpec| {
            let id = short_flag(key)?;
            match key.shape {
                Shape::Switch => matches.get_flag(&id).then(|| vec!["true".to_owned()]),
                _ => Some(matches.get_many::<String>(&id)?.cloned().collect()),
            }
        };
        let mut flags = ClusterFlags::default();
        for (key, given) in keys::specs().filter_map(|key| Some((key, values(key)?))) {
            if given.len() > 1 && given.iter().any(|value| is_none(value)) {
                let flag = short_flag(key).unwrap_or_default();
                let message = format!("`none` switches --{flag} off, so it cannot be one of several values\n");
                return Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
            }
            flags.given.insert(key.name, given);
        }
        Ok(Self(flags))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}
