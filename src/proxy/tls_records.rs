//! Where TLS records end. Many programs close without `close_notify`, and rustls does not say whether that cut a record.

const HEADER: u8 = 5;

#[derive(Default)]
pub struct RecordPosition {
    header_read: u8,
    /// While the header is read, its last two bytes, which in the end are the length.
    remaining: u16,
}

impl RecordPosition {
    pub fn advance(&mut self, mut bytes: &[u8]) {
        while let Some((&first, rest)) = bytes.split_first() {
            if self.header_read < HEADER {
                (self.header_read, self.remaining) = (self.header_read + 1, self.remaining << 8 | u16::from(first));
                bytes = rest;
            } else {
                let count = bytes.len().min(self.remaining.into());
                self.remaining -= count as u16;
                bytes = &bytes[count..];
            }
            if self.header_read == HEADER && self.remaining == 0 {
                self.header_read = 0;
            }
        }
    }

    pub fn is_inside_record(&self) -> bool {
        self.header_read > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_record_is_outside_one_however_the_bytes_arrive() {
        let records = [&[23, 3, 3, 0, 0][..], &[23, 3, 3, 1, 2], &[0; 258], &[21, 3, 3, 0, 1, 9]].concat();
        for (end, step) in (0..=records.len()).flat_map(|end| [1, 3, 500].map(|step| (end, step))) {
            let mut position = RecordPosition::default();
            records[..end].chunks(step).for_each(|bytes| position.advance(bytes));
            assert_eq!(position.is_inside_record(), ![0, 5, 268, 274].contains(&end), "{end} {step}");
        }
    }
}
