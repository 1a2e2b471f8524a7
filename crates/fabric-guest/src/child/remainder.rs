//! A faster `fmod` for the whole executable. QuickJS calls it for every `%` on a number past 32 bits,
//! which is what hashes, random number generators and timestamps are made of.

#[unsafe(no_mangle)]
extern "C" fn fmod(dividend: f64, divisor: f64) -> f64 {
    // The casts saturate, and the largest integer has no exact float.
    let whole = |number: f64| Some(number as i64).filter(|&n| n > 0 && n < i64::MAX && n as f64 == number);
    match (whole(dividend), whole(divisor)) {
        (Some(dividend), Some(divisor)) => (dividend % divisor) as f64,
        _ => libm::fmod(dividend, divisor),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn agrees_with_the_library_to_the_bit() {
        let powers = [31, 53, 62, 63, 64].map(|exponent| 2_f64.powi(exponent));
        let sizes = [0.0, 0.5, 1.0, 7.0, 2147483647.0, 1e300, f64::INFINITY].into_iter().chain(powers);
        let numbers: Vec<f64> = sizes.flat_map(|size| [size, -size, size.next_down(), size.next_up()]).collect();
        for &dividend in &numbers {
            for &divisor in &numbers {
                let (ours, theirs) = (super::fmod(dividend, divisor), libm::fmod(dividend, divisor));
                assert!(
                    ours.to_bits() == theirs.to_bits() || ours.is_nan() && theirs.is_nan(),
                    "{dividend} % {divisor}"
                );
            }
        }
    }
}
