use std::io;

/// Why a command failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}{hint}", hint = option_hint(.0))]
    Sidecar(#[from] fusebox_sidecar::Error),
    /// `fusebox check` has already printed the reasons.
    #[error("the configuration did not pass")]
    CheckFailed,
    #[error("the demo's breaker did not open, probe and close again in time")]
    DemoIncomplete,
    #[error(
        "cannot reach {address}: {cause}; start Fusebox, or give its admin port with `--admin`"
    )]
    Unreachable { address: String, cause: String },
    #[error(
        "{address} responded {status}, and is not Fusebox's admin port; give that with `--admin`"
    )]
    NotAdmin {
        address: String,
        status: http::StatusCode,
    },
    #[error("the admin port needs its token; set FUSEBOX_ADMIN_TOKEN to it")]
    NeedsToken,
    #[error("FUSEBOX_ADMIN_TOKEN must be one line of text")]
    InvalidToken,
    #[error("{0} stopped responding before the command was done; run it again for the rest")]
    Disconnected(String),
    #[error("{0}")]
    Usage(&'static str),
    #[error(
        "consumer `{consumer}` has no dead letter with the id {ids}; `list` shows those that it has, and a held message is not one"
    )]
    NoSuchLetters { consumer: String, ids: String },
    #[error("the endpoint did not take {0}")]
    NotReplayed(String),
    /// The admin port rejected the request, with this explanation.
    #[error("{0}")]
    Rejected(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Ends a sidecar's error, which names a configuration key, with the option that does the same.
fn option_hint(error: &fusebox_sidecar::Error) -> &'static str {
    use fusebox_sidecar::Error::{Listen, NothingToRun};

    match error {
        NothingToRun => ", or use `--upstream URL`",
        Listen { key, .. } if *key == "fusebox.listen" => " or `--listen`",
        Listen { key, .. } if *key == "fusebox.admin.listen" => " or `--admin`",
        _ => "",
    }
}
