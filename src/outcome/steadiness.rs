//! Tells a value that is steady in one cell from one that only repeated by chance.
//!
//! Noise that one cell shows is masked in all, so that it makes no difference between them. But a
//! value that is steady in some versions and random in others is a difference. So a cell whose value
//! keeps coming back is run until chance is ruled out, and then shows that value unmasked.

use std::collections::{BTreeSet, HashMap};

use super::noise::covers;
use super::{Fact, Noise};
use crate::text::regex;

/// The runs in which a value has to hold, if no cell that varies has ever shown it.
const RUNS_OF_UNSEEN_VALUE: u32 = 7;
/// A value is compared with at most this many of those that varying cells showed.
const MAX_SAMPLES: usize = 200;

/// The runs of one cell.
pub struct CellRuns<'a> {
    /// The facts of each distinct run, and how often it was seen.
    pub runs: Vec<(&'a [Fact], u32)>,
    /// What varied among those runs.
    pub noise: &'a Noise,
    /// Whether a clock has moved on between its first run and its last.
    pub spans_a_tick: bool,
}

/// What [`review`] makes of one cell.
#[derive(Debug, Default, PartialEq)]
pub struct Steadiness {
    /// Its facts that vary in other cells and not here.
    pub steady: BTreeSet<Fact>,
    pub wants_run: bool,
    /// That run has to wait until a clock has moved on.
    pub after_a_tick: bool,
}

/// A fact as one cell's own runs leave it, and the wider template of the scenario that masks it.
type Borrowed<'a> = (&'a Fact, &'a Fact);

/// Reviews every cell in which `noise` masks more than the cell itself has shown. If `thorough`, a
/// value that was seen only once is looked at again too.
pub fn review(noise: &Noise, cells: &[CellRuns], thorough: bool) -> Vec<Steadiness> {
    let runs_of = |cell: &CellRuns| cell.runs.iter().map(|(_, times)| times).sum::<u32>();
    let mut samples: HashMap<&Fact, Vec<(&Fact, u32)>> = HashMap::new();
    let mut holders: HashMap<Borrowed, Vec<usize>> = HashMap::new();
    for (index, cell) in cells.iter().enumerate() {
        for (facts, times) in &cell.runs {
            for fact in *facts {
                let Some(template) = noise.template_for(fact) else {
                    continue;
                };
                let narrow = cell.noise.mask(fact);
                if narrow == template {
                    samples.entry(template).or_default().push((fact, *times));
                } else {
                    let holders = holders.entry((narrow, template)).or_default();
                    if holders.last() != Some(&index) {
                        holders.push(index);
                    }
                }
            }
        }
    }

    let mut verdicts: Vec<Steadiness> = cells.iter().map(|_| Steadiness::default()).collect();
    for ((fact, template), holders) in holders {
        let most_run = *holders
            .iter()
            .max_by_key(|index| runs_of(&cells[**index]))
            .expect("a fact has a holder");
        // Cells that run within one second agree on the time, which says nothing.
        let repeats = runs_of(&cells[most_run]) > 1 || (holders.len() > 1 && !has_clock(fact));
        if !repeats && !thorough {
            continue;
        }
        let rate = if repeats {
            rate_of_other_values(fact, samples.get(template))
        } else {
            None
        };
        let needed = rate.map_or(RUNS_OF_UNSEEN_VALUE, |rate| runs_to_see(0.6 * rate));
        let is_proven =
            |index: usize| runs_of(&cells[index]) >= needed && cells[index].spans_a_tick;
        for index in holders {
            // A value that chance has never produced is steady wherever it shows, so one cell can
            // prove that for all. Any other has to be proven cell by cell.
            let witness = if rate.is_none() { most_run } else { index };
            if is_proven(witness) {
                verdicts[index].steady.insert(fact.clone());
            } else {
                verdicts[witness].wants_run = true;
                verdicts[witness].after_a_tick |=
                    has_clock(fact) || runs_of(&cells[witness]) + 1 >= needed;
            }
        }
    }
    verdicts
}

/// How often the cells that vary show something else than `fact`. `None` if they always do.
fn rate_of_other_values(fact: &Fact, samples: Option<&Vec<(&Fact, u32)>>) -> Option<f64> {
    let (mut same, mut all) = (0, 0);
    for (sample, times) in samples?.iter().take(MAX_SAMPLES) {
        all += times;
        if covers(fact, sample) {
            same += times;
        }
    }
    (same > 0).then(|| 1.0 - f64::from(same + 1) / f64::from(all + 2))
}

/// Whether `fact` holds a time of day, or a Unix time.
pub fn has_clock(fact: &Fact) -> bool {
    regex!(r"[0-9]{2}:[0-9]{2}:[0-9]{2}|(?-u:\b)(?:1[0-9]{9}|2[0-9]{13})(?-u:\b)")
        .is_match(&fact.text)
}

/// How many runs it takes for something with the chance `rate` to be missed less than once in 500.
pub fn runs_to_see(rate: f64) -> u32 {
    (0.002_f64.ln() / (1.0 - rate).ln())
        .ceil()
        .clamp(12.0, 200.0) as u32
}
