//! A running Fusebox's status, as tables.

use std::collections::BTreeMap;
use std::fmt;

use comfy_table::{Table, presets};
use serde::Deserialize;
use serde_json::Value;

use super::printable;

const URGENCY: [&str; 5] = [
    "OPEN",
    "FORCED_OPEN",
    "HALF_OPEN",
    "DISABLED",
    "METRICS_ONLY",
];

#[derive(Deserialize)]
pub(super) struct Status {
    breakers: Vec<Breaker>,
    components: Vec<Component>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Breaker {
    name: String,
    state: String,
    reason: String,
    opened_because: Option<String>,
    adopted: bool,
    probe_in_ms: Option<u64>,
    gauges: Vec<Gauge>,
    totals: BTreeMap<String, u64>,
}

#[derive(Deserialize)]
struct Gauge {
    label: String,
    value: Option<f32>,
    limit: f32,
    unit: String,
}

#[derive(Deserialize)]
struct Component {
    kind: String,
    name: String,
    summary: String,
    figures: Value,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut breakers = Vec::from_iter(&self.breakers);
        breakers.sort_by_key(|breaker| {
            URGENCY
                .iter()
                .position(|state| breaker.state == *state)
                .unwrap_or(URGENCY.len())
        });
        let fleet = self
            .components
            .iter()
            .find(|component| component.kind == "fleet");
        let header = [
            "BREAKER",
            "STATE",
            "PROBE",
            "NOW/LIMIT",
            "OK",
            "FAILED",
            "REFUSED",
            "WHY",
        ];
        write!(
            f,
            "{}",
            table(
                header,
                breakers
                    .into_iter()
                    .map(|breaker| breaker.row(fleet.is_some()))
            )
        )?;

        let mut consumers = self
            .components
            .iter()
            .filter(|component| component.kind == "consumer")
            .peekable();
        if consumers.peek().is_some() {
            let header = [
                "CONSUMER",
                "RUNNING",
                "HELD",
                "HANDLED",
                "DEAD-LETTERED",
                "STATE",
            ];
            let rows = consumers.map(|consumer| {
                let [running, held, handled, dead] =
                    ["running", "held", "handled", "dead_lettered"]
                        .map(|key| consumer.figures[key].to_string());
                [
                    consumer.name.clone(),
                    running,
                    held,
                    handled,
                    dead,
                    consumer.summary.clone(),
                ]
            });
            write!(f, "\n\n{}", table(header, rows))?;
        }
        fleet.map_or(Ok(()), |fleet| {
            write!(
                f,
                "\n\n{}",
                printable(&format!("Fleet {}: {}", fleet.name, fleet.summary))
            )
        })
    }
}

impl Breaker {
    fn row(&self, is_in_fleet: bool) -> [String; 8] {
        let probe = match self.probe_in_ms {
            None => "-".into(),
            Some(0) => "next call".into(),
            Some(millis) => format!("in {}s", millis.div_ceil(1000)),
        };
        let nearness = |gauge: &&Gauge| gauge.value.unwrap_or_default() / gauge.limit;
        let nearest = self
            .gauges
            .iter()
            .rev()
            .max_by(|one, other| nearness(one).total_cmp(&nearness(other)));
        let gauge = nearest.map_or(
            "-".into(),
            |Gauge {
                 label,
                 value,
                 limit,
                 unit,
             }| {
                let value = value.map_or("-".into(), |value| {
                    format!("{}{unit}", (value * 10.0).round() / 10.0)
                });
                format!(
                    "{value}/{limit}{unit}{}",
                    if label.starts_with("slow") {
                        " slow"
                    } else {
                        ""
                    }
                )
            },
        );
        let [ok, failed, refused] = ["successes", "failures", "refusals"]
            .map(|key| self.totals.get(key).unwrap_or(&0).to_string());
        let why = match &self.opened_because {
            Some(cause) => cause,
            None if self.state == "CLOSED" => "",
            None => &self.reason,
        };
        let whose = match (&*self.state, self.adopted) {
            (_, true) => " (adopted)",
            ("OPEN" | "HALF_OPEN", false) if is_in_fleet => " (local)",
            _ => "",
        };
        [
            self.name.clone(),
            [&self.state, whose].concat(),
            probe,
            gauge,
            ok,
            failed,
            refused,
            why.into(),
        ]
    }
}

pub(super) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.map(|row| row.map(|cell| printable(&cell))));
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}
