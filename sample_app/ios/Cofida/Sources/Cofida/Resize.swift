/// The antialiased bilinear filter that the model was trained with. Core Graphics and vImage have other filters.
enum Resize {
    /// The first three channels of `source`, as size×size×3 bytes.
    static func stretch(_ source: [UInt8], channels: Int, width: Int, height: Int, size: Int) -> [UInt8] {
        let narrowed = resampleAndTranspose(source, channels: channels, width: width, height: height, size: size)
        return resampleAndTranspose(narrowed, channels: 3, width: height, height: size, size: size)
    }

    /// Resamples each row to `size` pixels, and writes it as a column.
    private static func resampleAndTranspose(
        _ source: [UInt8], channels: Int, width: Int, height: Int, size: Int
    ) -> [UInt8] {
        var result = [UInt8](repeating: 0, count: size * height * 3)
        for column in 0..<size {
            let (first, weights) = triangle(index: column, from: width, to: size)
            for row in 0..<height {
                for channel in 0..<3 {
                    let start = (row * width + first) * channels + channel
                    var sum = 0.5  // so that the conversion rounds
                    for tap in weights.indices {
                        sum += weights[tap] * Double(source[start + tap * channels])
                    }
                    result[(column * height + row) * 3 + channel] = UInt8(sum)
                }
            }
        }
        return result
    }

    /// The weights of one output pixel. The triangle widens with the reduction, and that is the antialiasing.
    private static func triangle(index: Int, from: Int, to: Int) -> (first: Int, weights: [Double]) {
        let scale = Double(from) / Double(to)
        let reach = max(scale, 1)
        let centre = (Double(index) + 0.5) * scale
        let first = max(0, Int(centre - reach + 0.5))
        let end = min(from, Int(centre + reach + 0.5))
        let weights = (first..<end).map { (tap: Int) -> Double in
            let distance = abs(Double(tap) + 0.5 - centre)
            return max(0, 1 - distance / reach)
        }
        let total = weights.reduce(0, +)
        return (first, weights.map { $0 / total })
    }
}
