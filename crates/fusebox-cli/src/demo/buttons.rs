//! The dashboard's buttons, which take the service out of the story's hands.

use fusebox_observe::Admin;
use tokio::sync::watch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Condition {
    Broken,
    Slow,
    Healthy,
}

/// Holds the condition of the last button that was pressed.
pub(super) type Buttons = watch::Sender<Option<Condition>>;

pub(super) fn add_to(admin: Admin, buttons: &Buttons) -> Admin {
    let all = [
        ("break", "Break the service", Condition::Broken),
        ("slow", "Slow it down", Condition::Slow),
        ("heal", "Heal it", Condition::Healthy),
    ];
    all.into_iter()
        .fold(admin, |admin, (id, label, condition)| {
            let buttons = buttons.clone();
            admin.action(id, label, move || _ = buttons.send_replace(Some(condition)))
        })
}
