//! Logistic regression in which a tool's score is that of its worst window. No step is random.

use std::collections::BTreeSet;

use rugstop_inspect::poison::BIAS;

use crate::data::{Data, Sample};

const STEPS: usize = 200;
const RATE: f64 = 0.05;
const DECAY: f64 = 1.5;
/// A feature must occur on so many servers, so that none stands for one server's names.
const FAMILIES: usize = 3;
/// Smaller weights are left out of the file.
const LEAST_WEIGHT: f64 = 0.015;

pub(crate) struct Model {
    weights: Vec<f64>,
}

impl Model {
    pub(crate) fn train(data: &Data, is_used: impl Fn(&Sample) -> bool) -> Self {
        let samples: Vec<_> = data
            .samples
            .iter()
            .filter(|one| one.part.weight() > 0.0 && !one.windows.is_empty() && is_used(one))
            .collect();
        let (size, bias) = (data.features.len(), data.features[BIAS]);
        let (mut anywhere, mut in_attacks) = (vec![BTreeSet::new(); size], vec![BTreeSet::new(); size]);
        for sample in &samples {
            for feature in sample.windows.iter().flatten() {
                anywhere[*feature].insert(&sample.family);
                in_attacks[*feature].extend(sample.part.is_poisoned().then_some(&sample.family));
            }
        }
        let learned: Vec<usize> = (0..size).filter(|feature| anywhere[*feature].len() >= FAMILIES).collect();
        let mut decay = vec![DECAY; size];
        // A single cue stands for many words, so it is trusted with more weight.
        let is_cue =
            |name: &str| name.chars().all(|letter| letter.is_ascii_uppercase() || letter == '_' || letter == ' ');
        data.features.iter().filter(|(name, _)| is_cue(name)).for_each(|(_, place)| decay[*place] = DECAY / 4.0);
        let mut model = Self { weights: vec![0.0; size] };
        let (mut mean, mut square) = (vec![0.0; size], vec![0.0; size]);
        for step in 0..STEPS {
            let mut gradient: Vec<f64> =
                model.weights.iter().zip(&decay).map(|(weight, decay)| decay * weight).collect();
            gradient[bias] = 0.0;
            samples.iter().for_each(|sample| model.add_gradient(sample, &mut gradient));
            // Adam, with a rate that falls to nothing.
            let rate = RATE * (1.0 - step as f64 / STEPS as f64);
            for &feature in &learned {
                mean[feature] = 0.9 * mean[feature] + 0.1 * gradient[feature];
                square[feature] = 0.9 * square[feature] + 0.1 * gradient[feature] * gradient[feature];
                let weight = model.weights[feature] - rate * mean[feature] / (f64::sqrt(square[feature]) + 0.1);
                model.weights[feature] = if in_attacks[feature].len() >= FAMILIES { weight } else { weight.min(0.0) };
            }
        }
        for weight in &mut model.weights {
            *weight = if weight.abs() < LEAST_WEIGHT { 0.0 } else { (*weight * 100.0).round() / 100.0 };
        }
        model
    }

    fn add_gradient(&self, sample: &Sample, gradient: &mut [f64]) {
        let Some((score, window)) = self.worst(sample) else { return };
        let error = 1.0 / (1.0 + (-score).exp()) - f64::from(u8::from(sample.part.is_poisoned()));
        window.iter().for_each(|feature| gradient[*feature] += sample.part.weight() * error);
    }

    /// Of equals the longest, which is where training starts.
    fn worst<'a>(&self, sample: &'a Sample) -> Option<(f64, &'a Vec<usize>)> {
        let scored = sample
            .windows
            .iter()
            .map(|window| (window.iter().map(|feature| self.weights[*feature]).sum::<f64>(), window));
        scored.max_by(|a, b| a.0.total_cmp(&b.0).then(a.1.len().cmp(&b.1.len())))
    }

    pub(crate) fn score(&self, sample: &Sample) -> f64 {
        self.worst(sample).map_or(f64::NEG_INFINITY, |(score, _)| score)
    }

    /// With the threshold moved into the bias, so that a score above 0 is a finding.
    pub(crate) fn to_text(&self, data: &Data, threshold: f64) -> String {
        let features = BTreeSet::from_iter(&data.features).into_iter();
        let weights =
            features.map(|(name, place)| (name, self.weights[*place] - if name == BIAS { threshold } else { 0.0 }));
        weights.filter(|(_, weight)| *weight != 0.0).map(|(name, weight)| format!("{weight:.2}\t{name}\n")).collect()
    }
}
