//! A private CA, a certificate for the Pi and one for Traefik.

pub mod authority;
pub mod secrets;

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use authority::{CertificateAuthority, DAY};
use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use secrets::Placement;

use crate::kube_objects::names::{CLIENT_NAME, SERVER_NAME};
use crate::text::{self, Fault};
use crate::tls::{Validity, is_clock_unset};
use crate::tools::folder::{self, Folder, NewFile};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PairAction {
    Create,
    /// New certificates under the folder's CA.
    Renew,
    /// A new CA too.
    Replace,
}

pub struct Paired {
    /// `Create` also when there was nothing to replace.
    pub action: PairAction,
    pub files: Vec<String>,
    pub placement: Placement,
    pub ca: Validity,
    pub certificates: Validity,
    /// The CA expires sooner than the certificates were meant to.
    pub is_cut_short: bool,
}

pub fn write(
    out: &Path,
    action: PairAction,
    days: u64,
    placement: Placement,
    now: SystemTime,
) -> Result<Paired, Fault> {
    if is_clock_unset(now) {
        let what = format!("the clock reads {}", text::date(now));
        return Err(Fault::new(what, "set it first, or the certificates will have expired when it is right"));
    }
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    if action == PairAction::Renew && matches!(out.join("ca.key").try_exists(), Ok(false)) {
        folder::check_finished(out)?;
        let what = format!("{} holds no ca.key to renew with", out.display());
        return Err(Fault::new(
            what,
            "name the folder that `doorstep pair` wrote, or leave out --renew to make a new CA",
        ));
    }
    let folder = Folder::open(out, 0o700)?;
    let authority = match action {
        PairAction::Renew => CertificateAuthority::load(&out.join("ca.crt"), &out.join("ca.key"), now)?,
        PairAction::Create | PairAction::Replace => CertificateAuthority::new(now)?,
    };
    let ca = &authority.credentials;
    let server = authority.issue(SERVER_NAME, ServerAuth, now, days)?;
    let client = authority.issue(CLIENT_NAME, ClientAuth, now, days)?;
    let placement = placement.or_as_in(&out.join("secrets.yaml"));

    let mut files = Vec::new();
    let new_ca = (action != PairAction::Renew).then_some(("ca", ca));
    for (stem, credentials) in new_ca.into_iter().chain([("server", &server), ("client", &client)]) {
        files.push(NewFile { name: format!("{stem}.crt"), text: credentials.cert.clone(), is_private: false });
        files.push(NewFile { name: format!("{stem}.key"), text: credentials.key.clone(), is_private: true });
    }
    files.push(NewFile { name: "secrets.yaml".into(), text: placement.to_yaml(ca, &client), is_private: true });

    let taken: Vec<_> = files.iter().map(|file| &file.name).filter(|name| folder.has(name)).collect();
    if action == PairAction::Create && !taken.is_empty() {
        let what = format!("{} already holds {}", out.display(), text::list(taken));
        return Err(Fault::new(what, "pass --renew for new certificates under the same CA, or --force to replace all"));
    }
    folder.write(&files)?;
    Ok(Paired {
        action: if action == PairAction::Replace && taken.is_empty() { PairAction::Create } else { action },
        files: files.into_iter().map(|file| file.name).collect(),
        placement,
        ca: ca.validity,
        certificates: server.validity,
        is_cut_short: server.validity.not_after < now + days * DAY,
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_clock_and_the_cas_age_bound_what_is_issued() {
        let folder = tempfile::tempdir().unwrap();
        let in_year = |year: u64, action| {
            let now = UNIX_EPOCH + Duration::from_secs((year - 1970) * 365 * DAY);
            write(folder.path(), action, 730, Placement::default(), now).map_err(|fault| fault.what)
        };
        assert!(in_year(1970, PairAction::Create).err().unwrap().starts_with("the clock reads 1970"));
        assert!(!in_year(2030, PairAction::Create).unwrap().is_cut_short);
        let late = in_year(2049, PairAction::Renew).unwrap();
        assert!(late.is_cut_short && late.certificates.not_after == late.ca.not_after);
        assert!(in_year(2051, PairAction::Renew).err().unwrap().contains("ca.crt expired on 2049"));
    }
}
