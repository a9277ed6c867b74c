//! Hints for misspelt names.

/// The candidate most like `name`, and their similarity, from 0 to 1.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<(&'a str, f64)> {
    // No real name is this long, and the cost of a comparison grows with the length.
    let name = &name[..name.floor_char_boundary(100)];
    let similarity = |candidate: &str| {
        let spelling = strsim::normalized_damerau_levenshtein(name, candidate);
        // `url` is far from `public_url` by edits, but is what the user meant.
        let is_part = name.len() > 2 && candidate.contains(name) || name.contains(candidate);
        if is_part { 0.5 + spelling / 2.0 } else { spelling }
    };
    candidates.map(|candidate| (candidate, similarity(candidate))).max_by(|a, b| a.1.total_cmp(&b.1))
}
