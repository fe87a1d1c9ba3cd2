//! The few windows that cost least, given what each count costs in each hour of the week.

use super::days::{self, DaySet};
use super::policy::SLOTS;

const MOST_WINDOWS: usize = 6;

/// A window in whole hours. `level` indexes the costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Block {
    pub days: DaySet,
    pub from: usize,
    pub hours: usize,
    pub level: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub otherwise: usize,
    pub blocks: Vec<Block>,
}

impl Block {
    fn slots(self, hour: usize) -> impl Iterator<Item = usize> {
        days::days_of(self.days).map(move |day| (day * 24 + hour) % SLOTS)
    }
}

impl Shape {
    /// Each way to do with a little less: without a window, or with an hour or a level less of one.
    pub fn trimmed(&self) -> Vec<Self> {
        let changes: [fn(Block) -> Block; 4] = [
            |it| Block { hours: 0, ..it },
            |it| Block { from: it.from + 1, hours: it.hours - 1, ..it },
            |it| Block { hours: it.hours - 1, ..it },
            |it| Block { level: it.level - 1, ..it },
        ];
        let changed = |(change, index): (fn(Block) -> Block, usize)| {
            let mut shape = self.clone();
            shape.blocks[index] = change(shape.blocks[index]);
            shape.blocks.retain(|it| it.hours > 0 && it.level > self.otherwise);
            shape.blocks.iter().all(|it| it.from < 24).then_some(shape)
        };
        changes
            .into_iter()
            .flat_map(|change| (0..self.blocks.len()).map(move |index| (change, index)))
            .filter_map(changed)
            .collect()
    }

    fn levels(&self) -> [usize; SLOTS] {
        let mut levels = [self.otherwise; SLOTS];
        for block in &self.blocks {
            (block.from..block.from + block.hours)
                .flat_map(|hour| block.slots(hour))
                .for_each(|it| levels[it] = levels[it].max(block.level));
        }
        levels
    }
}

/// `costs` has a row for each level. A window has to save `fee` to be worth its place.
pub fn cheapest(costs: &[[f64; SLOTS]], day_sets: &[DaySet], fee: f64) -> Shape {
    let total = |shape: &Shape| {
        shape.levels().iter().enumerate().map(|(slot, level)| costs[*level][slot]).sum::<f64>()
            + fee * shape.blocks.len() as f64
    };
    let least = |shapes: &mut dyn Iterator<Item = Shape>| {
        shapes.min_by(|one, other| total(one).total_cmp(&total(other)))
    };
    let flat = |otherwise| Shape { otherwise, blocks: Vec::new() };
    let best_flat = least(&mut (0..costs.len()).map(flat)).unwrap_or(flat(0));
    // Each round takes the windows out in turn, since a later one may have made an earlier one too wide.
    let grow = |mut shape: Shape| {
        for turn in 0..3 * MOST_WINDOWS {
            if turn >= MOST_WINDOWS && !shape.blocks.is_empty() {
                shape.blocks.remove(0);
            }
            shape.blocks.extend(best_addition(costs, day_sets, &shape.levels(), fee));
        }
        shape.blocks.sort();
        shape.blocks.dedup_by(|next, block| {
            let continues = (block.days, block.level, block.from + block.hours)
                == (next.days, next.level, next.from)
                && block.hours + next.hours < 24;
            block.hours += if continues { next.hours } else { 0 };
            continues
        });
        shape
    };
    least(&mut (0..=best_flat.otherwise).map(flat).map(grow)).unwrap_or(best_flat)
}

fn best_addition(
    costs: &[[f64; SLOTS]],
    day_sets: &[DaySet],
    levels: &[usize; SLOTS],
    fee: f64,
) -> Option<Block> {
    let mut best = (fee, None);
    for (level, days) in (1..costs.len()).flat_map(|level| day_sets.iter().map(move |days| (level, *days))) {
        let block = Block { days, from: 0, hours: 0, level };
        let gains: [f64; 48] = std::array::from_fn(|hour| {
            block.slots(hour).map(|it| costs[levels[it]][it] - costs[levels[it].max(level)][it]).sum()
        });
        for from in (0..24).filter(|it| gains[*it] > 0.0) {
            let mut gain = 0.0;
            // Only a window from midnight can have all 24 hours.
            for hours in 1..=if from == 0 { 24 } else { 23 } {
                gain += gains[from + hours - 1];
                if gain > best.0 {
                    best = (gain, Some(Block { from, hours, ..block }));
                }
            }
        }
    }
    best.1
}
