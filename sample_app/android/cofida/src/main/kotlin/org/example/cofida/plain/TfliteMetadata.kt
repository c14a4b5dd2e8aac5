package org.example.cofida.plain

import java.nio.ByteBuffer
import java.nio.ByteOrder

// Field numbers in the TFLite schema.
private const val MODEL_BUFFERS = 4
private const val MODEL_METADATA = 6
private const val METADATA_NAME = 0
private const val METADATA_BUFFER = 1
private const val BUFFER_DATA = 0

/** The named entries of a .tflite file, which LiteRT's `Interpreter` does not expose. */
class TfliteMetadata(private val model: ByteArray) {
    private val numbers = ByteBuffer.wrap(model).order(ByteOrder.LITTLE_ENDIAN)

    operator fun get(key: String): String? {
        if (model.size < 8 || model.decodeToString(4, 8) != "TFL3") return null
        val root = follow(0)
        val entry = tables(field(root, MODEL_METADATA)).find { text(field(it, METADATA_NAME)) == key } ?: return null
        val index = field(entry, METADATA_BUFFER) ?: return null
        val buffer = tables(field(root, MODEL_BUFFERS))[numbers.getInt(index)]
        return text(field(buffer, BUFFER_DATA))
    }

    private fun follow(at: Int) = at + numbers.getInt(at)

    /** Where a table's field lies, or null if it is absent. */
    private fun field(table: Int, number: Int): Int? {
        val layout = table - numbers.getInt(table)
        val slot = 4 + 2 * number
        val offset = if (slot < numbers.getShort(layout)) numbers.getShort(layout + slot).toInt() else 0
        return if (offset == 0) null else table + offset
    }

    private fun tables(at: Int?): List<Int> {
        val start = follow(at ?: return emptyList())
        return List(numbers.getInt(start)) { follow(start + 4 + 4 * it) }
    }

    private fun text(at: Int?): String? {
        val start = follow(at ?: return null)
        return model.decodeToString(start + 4, start + 4 + numbers.getInt(start))
    }
}
