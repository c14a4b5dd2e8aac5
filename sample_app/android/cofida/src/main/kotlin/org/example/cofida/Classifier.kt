package org.example.cofida

import android.content.Context
import android.graphics.Bitmap
import java.io.Closeable
import java.nio.ByteBuffer
import java.nio.ByteOrder
import org.example.cofida.plain.Answer
import org.example.cofida.plain.answerOf
import org.tensorflow.lite.Interpreter
import org.tensorflow.lite.gpu.GpuDelegate
import org.tensorflow.lite.gpu.GpuDelegateFactory

const val MODEL_FILE = "model.tflite"

enum class ComputeUnit { CPU, GPU }

fun Context.readModel(): ByteArray = assets.open(MODEL_FILE).use { it.readBytes() }

/** The exported file on LiteRT: pixels in, an [Answer] out. On the GPU, use it only on the thread that made it. */
class Classifier(model: ByteArray, unit: ComputeUnit = ComputeUnit.CPU) : Closeable {
    val info = ModelInfo(model)

    private val gpu = when (unit) {
        ComputeUnit.CPU -> null
        ComputeUnit.GPU -> GpuDelegate(GpuDelegateFactory.Options().setPrecisionLossAllowed(info.precision != "fp32"))
    }
    private val interpreter = Interpreter(direct(model), Interpreter.Options().apply { gpu?.let { addDelegate(it) } })

    /** [pixels] is size×size×3 bytes of RGB. Normalisation and the decision are inside the model. */
    fun run(pixels: ByteArray): Answer {
        val outputs = List(interpreter.outputTensorCount) { arrayOf(FloatArray(interpreter.getOutputTensor(it).numElements())) }
        interpreter.runForMultipleInputsOutputs(arrayOf(direct(pixels)), outputs.indices.associateWith { outputs[it] })
        return answerOf(outputs.map { it[0] }, info.classes, info.positive, info.retakeReasons)
    }

    /** For a photo from [decodePhoto]. */
    fun classify(photo: Bitmap): Answer = run(preparePhoto(photo, info.size))

    override fun close() {
        interpreter.close()
        gpu?.close()
    }
}

private fun direct(bytes: ByteArray): ByteBuffer =
    ByteBuffer.allocateDirect(bytes.size).order(ByteOrder.nativeOrder()).put(bytes).apply { rewind() }
