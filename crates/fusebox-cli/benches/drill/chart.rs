//! One round as a picture: for each contender, what its clients got and what its upstream was sent.

use std::error::Error;
use std::time::Duration;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::Round;
use crate::contenders::Contender;
use crate::load::{Outcome, PER_SECOND};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn Error>>;

const STEP: f64 = 0.25;
const FONT: (&str, u32) = ("sans-serif", 17);
const LAYERS: [(Outcome, &str, RGBColor); 3] = [
    (Outcome::Real, "real response", RGBColor(166, 206, 227)),
    (Outcome::Fallback, "fallback", RGBColor(253, 224, 160)),
    (Outcome::Error, "error", RGBColor(214, 96, 77)),
];

pub(crate) fn draw(path: &str, rounds: &[Round]) -> Drawn {
    let root = SVGBackend::new(path, (860, 520)).into_drawing_area();
    root.fill(&WHITE)?;
    let (key, rows) = root.split_vertically(36);
    let layers = LAYERS.map(|(_, label, colour)| (label, colour));
    let entries = layers
        .into_iter()
        .chain([("sent to the upstream while it is down", BLACK)]);
    for ((label, colour), x) in entries.zip([125, 260, 375, 470]) {
        key.draw(&Rectangle::new([(x, 14), (x + 18, 24)], colour.filled()))?;
        key.draw(&Text::new(label, (x + 25, 13), FONT))?;
    }
    rows.split_evenly((rounds.len(), 1))
        .iter()
        .zip(rounds)
        .try_for_each(|(row, round)| draw_row(row, round))?;
    Ok(root.present()?)
}

fn draw_row(row: &Area<'_>, round: &Round) -> Drawn {
    let end = round.script.end().as_secs_f64();
    let (margin, plot) = row.split_horizontally(125);
    margin.draw(&Text::new(round.contender.name(), (12, 45), FONT))?;
    let mut chart = ChartBuilder::on(&plot)
        .margin_top(8)
        .margin_right(16)
        .x_label_area_size(26)
        .build_cartesian_2d(0.0..end, 0.0..1.04)?;
    chart
        .configure_mesh()
        .disable_mesh()
        .label_style((FONT.0, 14))
        .x_label_formatter(&|x| format!("{x} s"))
        .draw()?;

    let mut top = vec![0.0; (end / STEP) as usize];
    let mut outlines = Vec::new();
    for (outcome, _, colour) in LAYERS {
        add(
            &mut top,
            round
                .requests
                .iter()
                .filter(|request| request.outcome == outcome)
                .map(|request| request.sent),
        );
        let floor = [(top.len() as f64 * STEP, 0.0), (0.0, 0.0)];
        outlines.push(Polygon::new([steps(&top), floor.into()].concat(), colour));
    }
    chart.draw_series(outlines.into_iter().rev())?;
    if round.contender == Contender::Unprotected {
        let labels = round
            .script
            .outages
            .iter()
            .zip(["the upstream fails", "the upstream hangs"]);
        chart.draw_series(labels.map(|(outage, label)| {
            Text::new(
                label,
                (outage.start.as_secs_f64() + 1.5, 0.58),
                FONT.into_font().color(&WHITE),
            )
        }))?;
    }
    top.fill(0.0);
    add(&mut top, round.wasted.iter().copied());
    chart.draw_series([PathElement::new(steps(&top), BLACK.stroke_width(2))])?;
    Ok(())
}

/// Adds each time to its step, as a share of the requests that are sent in a step.
fn add(shares: &mut [f64], times: impl Iterator<Item = Duration>) {
    for time in times {
        if let Some(share) = shares.get_mut((time.as_secs_f64() / STEP) as usize) {
            *share += 1.0 / (STEP * f64::from(PER_SECOND));
        }
    }
}

fn steps(shares: &[f64]) -> Vec<(f64, f64)> {
    let corners =
        |(step, share): (usize, &f64)| [step, step + 1].map(|x| (x as f64 * STEP, *share));
    shares.iter().enumerate().flat_map(corners).collect()
}
