package org.example.cofida

import android.os.Build
import androidx.test.ext.junit.runners.AndroidJUnit4
import androidx.test.platform.app.InstrumentationRegistry
import java.io.File
import java.security.MessageDigest
import kotlin.math.abs
import org.example.cofida.plain.Answer
import org.example.cofida.plain.Decision
import org.example.cofida.plain.level
import org.json.JSONArray
import org.json.JSONObject
import org.junit.Assert.assertEquals
import org.junit.Test
import org.junit.runner.RunWith
import org.tensorflow.lite.TensorFlowLite

/**
 * Runs the parity kit on the CPU and the GPU, from the prepared pixels and from the photo files.
 *
 * It fails on another model, an answer that is no number, or a clear flag lost. The full gate is
 * `cofida-mobile parity EXPORT --results FILE`, on the file that this test writes.
 */
@RunWith(AndroidJUnit4::class)
class ParityTest {
    /** [ours] is null where the app cannot read the file. */
    private class Sample(val file: String, val mustFlag: Boolean, val theirs: ByteArray, val ours: ByteArray?) {
        val pixelError = ours?.let { pixels ->
            pixels.indices.sumOf { abs(pixels.level(it) - theirs.level(it)) }.toDouble() / pixels.size
        }
    }

    private val instrumentation = InstrumentationRegistry.getInstrumentation()
    private val problems = mutableListOf<String>()

    @Test
    fun eachComputeUnit() {
        val model = instrumentation.targetContext.readModel()
        val sha256 = MessageDigest.getInstance("SHA-256").digest(model).joinToString("") { "%02x".format(it) }
        val kit = JSONObject(fromKit("kit.json").decodeToString())
        val images = kit.getJSONArray("images")
        val samples = List(images.length()) { sample(images.getJSONObject(it), kit.getInt("size")) }

        val runs = JSONArray()
        val notTried = JSONObject()
        for (unit in ComputeUnit.entries) {
            val classifier = try {
                Classifier(model, unit)
            } catch (error: RuntimeException) {
                if (unit == ComputeUnit.CPU) throw error
                notTried.put(unit.name, error.toString())
                continue
            }
            runs.put(classifier.use { runKit(it, unit, samples) })
        }
        val results = JSONObject()
            .put("format", 2)
            .put("kit", kit.getString("id"))
            .put("model", MODEL_FILE)
            .put("sha256", sha256)
            .put("device", "${Build.MANUFACTURER} ${Build.MODEL}, Android ${Build.VERSION.RELEASE}")
            .put("runtime", "LiteRT ${TensorFlowLite.runtimeVersion()}")
            .put("simulated", Build.HARDWARE == "ranchu" || Build.HARDWARE == "goldfish")
            .put("runs", runs)
            .put("not_tried", notTried)
            .put("pixel_errors", JSONArray(samples.map { it.pixelError }))
        File(outputFolder(), "results.json").writeText(results.toString())

        assertEquals("The kit was written for another model.", kit.getJSONObject("models").optString(MODEL_FILE), sha256)
        assertEquals(emptyList<String>(), problems)
    }

    private fun runKit(classifier: Classifier, unit: ComputeUnit, samples: List<Sample>): JSONObject {
        val times = mutableListOf<Double>()
        fun answer(pixels: ByteArray?, sample: Sample, stage: String): Answer? {
            val started = System.nanoTime()
            val answer = pixels?.let { runCatching { classifier.run(it) }.getOrNull() }
            times.add((System.nanoTime() - started) / 1e6)
            if (answer == null) problems.add("$unit, $stage: no answer for ${sample.file}")
            if (sample.mustFlag && answer?.decision == Decision.NOT_FLAGGED) {
                problems.add("$unit, $stage: lost the flag on ${sample.file}")
            }
            return answer
        }
        fun rows(answers: List<Answer?>) = JSONArray(answers.map { it?.probabilities?.map(Float::toDouble)?.let { row -> JSONArray(row) } })
        val fromPixels = samples.map { answer(it.theirs, it, "from pixels") }
        return JSONObject()
            .put("compute_unit", unit.name)
            .put("from_pixels", rows(fromPixels))
            .put("from_files", rows(samples.map { answer(it.ours, it, "from files") }))
            .put("decisions", JSONArray(fromPixels.map { it?.decision?.name?.lowercase() }))
            .putOpt("latency_ms", times.sorted().getOrNull(times.size / 2))
    }

    private fun sample(image: JSONObject, size: Int): Sample {
        val file = image.getString("file")
        val ours = runCatching { preparePhoto(decodePhoto(fromKit(file), size), size) }.getOrNull()
        return Sample(file, image.getBoolean("must_flag"), fromKit(image.getString("pixels")), ours)
    }

    private fun fromKit(name: String) = instrumentation.context.assets.open(name).use { it.readBytes() }

    /** Gradle names a folder, and copies it to the computer before it uninstalls the app. */
    private fun outputFolder(): File {
        val named = InstrumentationRegistry.getArguments().getString("additionalTestOutputDir")
        val folder = if (named != null) File(named) else instrumentation.targetContext.getExternalFilesDir(null)
        return checkNotNull(folder).apply { mkdirs() }
    }
}
