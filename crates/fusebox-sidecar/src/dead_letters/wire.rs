//! What `fusebox dead-letters` and the admin port say to each other.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use fusebox_queue::dead_letters::{Letter, Selection};
use fusebox_queue::headers::{CONSUMER, FIRST_FAILED, LAST_FAILED, REASON, SUBJECT};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    List,
    Show,
    Replay,
    Drop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub action: Action,
    #[serde(default)]
    pub ids: BTreeSet<String>,
    #[serde(default)]
    pub all: bool,
}

impl Request {
    pub fn selection(&self) -> Result<Selection, &'static str> {
        match (self.action, self.ids.is_empty(), self.all) {
            (_, false, false) => Ok(Selection::Ids(self.ids.clone())),
            (_, false, true) => Err("give either ids or `--all`, not both"),
            (Action::List, true, _) | (Action::Show, true, true) => Ok(Selection::OwnAndUnnamed),
            (Action::Replay | Action::Drop, true, true) => Ok(Selection::Own),
            (_, true, false) => Err("give the ids that `list` shows, or `--all`"),
        }
    }
}

/// One step of a pass. The last is `End` or `Error`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(
    tag = "event",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Line {
    Start {
        total: Option<u64>,
    },
    Listed(Summary),
    Shown(FullLetter),
    Removed {
        id: String,
    },
    Failed {
        id: String,
        error: String,
    },
    End {
        of_others: u64,
        unnamed: u64,
        missing: BTreeSet<String>,
    },
    Error {
        error: String,
    },
}

impl Line {
    pub(crate) fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }
}

/// A dead letter or a held message, without its content.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: String,
    pub consumer: Option<String>,
    pub subject: Option<String>,
    pub reason: Option<String>,
    pub first_failed: Option<String>,
    pub last_failed: Option<String>,
    pub bytes: usize,
}

/// A dead letter. It has `body` if that is UTF-8, and otherwise `body_base64`.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FullLetter {
    pub id: String,
    pub headers: Vec<(String, String)>,
    pub body: Option<String>,
    pub body_base64: Option<String>,
}

impl From<Letter> for Summary {
    fn from(Letter { id, message }: Letter) -> Self {
        let header = |name| {
            message
                .header(name)
                .map(|value| String::from_utf8_lossy(value).into())
        };
        Self {
            id,
            consumer: header(CONSUMER),
            subject: header(SUBJECT),
            reason: header(REASON),
            first_failed: header(FIRST_FAILED),
            last_failed: header(LAST_FAILED),
            bytes: message.body.len(),
        }
    }
}

impl From<Letter> for FullLetter {
    fn from(Letter { id, message }: Letter) -> Self {
        let headers = message.headers.into_iter();
        let headers = headers.map(|(name, value)| (name, String::from_utf8_lossy(&value).into()));
        let body = str::from_utf8(&message.body).ok().map(String::from);
        let body_base64 = body
            .is_none()
            .then(|| BASE64_STANDARD.encode(&message.body));
        Self {
            id,
            headers: headers.collect(),
            body,
            body_base64,
        }
    }
}
