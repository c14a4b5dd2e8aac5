package org.example.cofida

import android.content.Context
import java.io.Closeable
import java.nio.ByteBuffer
import java.nio.ByteOrder
import org.tensorflow.lite.Interpreter
import org.tensorflow.lite.gpu.GpuDelegate
import org.tensorflow.lite.gpu.GpuDelegateFactory

const val MODEL_FILE = "model.tflite"

enum class ComputeUnit { CPU, GPU }

fun Context.readModel(): ByteArray = assets.open(MODEL_FILE).use { it.readBytes() }

/** The exported file on LiteRT: pixels in, [Outputs] out. On the GPU, use it only on the thread that made it. */
class Classifier(model: ByteArray, unit: ComputeUnit = ComputeUnit.CPU) : Closeable {
    val info = readModelInfo(model)

    private val gpu = when (unit) {
        ComputeUnit.CPU -> null
        ComputeUnit.GPU -> GpuDelegate(GpuDelegateFactory.Options().setPrecisionLossAllowed(info.precision != "fp32"))
    }
    private val interpreter = Interpreter(direct(model), Interpreter.Options().apply { gpu?.let { addDelegate(it) } })

    /** [pixels] is size×size×3 bytes of RGB. Normalisation and softmax are inside the model. */
    fun run(pixels: ByteArray): Outputs {
        val outputs = List(interpreter.outputTensorCount) { arrayOf(FloatArray(interpreter.getOutputTensor(it).numElements())) }
        interpreter.runForMultipleInputsOutputs(arrayOf(direct(pixels)), outputs.indices.associateWith { outputs[it] })
        return Outputs(outputs[0][0], outputs.getOrNull(1)?.get(0) ?: floatArrayOf(1f))
    }

    fun probabilities(pixels: ByteArray): FloatArray = run(pixels).probabilities

    override fun close() {
        interpreter.close()
        gpu?.close()
    }
}

private fun direct(bytes: ByteArray): ByteBuffer =
    ByteBuffer.allocateDirect(bytes.size).order(ByteOrder.nativeOrder()).put(bytes).apply { rewind() }
