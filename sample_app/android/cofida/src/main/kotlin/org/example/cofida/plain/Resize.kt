package org.example.cofida.plain

import kotlin.math.abs
import kotlin.math.roundToInt

/**
 * The first three channels of [source] as size×size×3 bytes, by the antialiased bilinear filter that the model was
 * trained with. `Bitmap.createScaledBitmap` skips pixels when it shrinks to under a half.
 */
fun stretch(source: ByteArray, channels: Int, width: Int, height: Int, size: Int): ByteArray {
    val narrowed = resampleAndTranspose(source, channels, width, height, size)
    return resampleAndTranspose(narrowed, 3, height, size, size)
}

/** A byte as a level from 0 to 255. */
fun ByteArray.level(index: Int) = this[index].toInt() and 0xFF

/** Resamples each row to [size] pixels, and writes it as a column. */
private fun resampleAndTranspose(source: ByteArray, channels: Int, width: Int, height: Int, size: Int): ByteArray {
    val result = ByteArray(size * height * 3)
    for (column in 0 until size) {
        val (first, weights) = triangle(column, width, size)
        for (row in 0 until height) {
            for (channel in 0 until 3) {
                val start = (row * width + first) * channels + channel
                var sum = 0.0
                for (tap in weights.indices) sum += weights[tap] * source.level(start + tap * channels)
                result[(column * height + row) * 3 + channel] = sum.roundToInt().toByte()
            }
        }
    }
    return result
}

/** One output pixel's first source pixel and weights. The triangle widens with the reduction: that antialiases. */
private fun triangle(index: Int, from: Int, to: Int): Pair<Int, DoubleArray> {
    val scale = from.toDouble() / to
    val reach = maxOf(scale, 1.0)
    val centre = (index + 0.5) * scale
    val first = maxOf(0, (centre - reach).roundToInt())
    val end = minOf(from, (centre + reach).roundToInt())
    val weights = DoubleArray(end - first) { maxOf(0.0, 1 - abs(first + it + 0.5 - centre) / reach) }
    val total = weights.sum()
    return Pair(first, DoubleArray(weights.size) { weights[it] / total })
}
