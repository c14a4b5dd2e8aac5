package org.example.cofida

import org.json.JSONObject

private const val KEY = "cofida_mobile"
private const val NEWEST_FORMAT = 2
private const val RESIZE_RULE = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

/** [retake] holds the probability of a usable photo, and then of each reason for a retake. */
class Outputs(val probabilities: FloatArray, val retake: FloatArray)

/** With a reason in [retake], the score means nothing and must not be shown. */
data class Decision(val score: Double, val flagged: Boolean, val retake: String?)

/** What travels inside the model. Fields that this app does not know are ignored. */
data class ModelInfo(
    val precision: String,
    val classes: List<String>,
    val positive: List<String>,
    val threshold: Double,
    val thresholdVerified: Boolean,
    val size: Int,
    val task: String,
    val retakeReasons: List<String>,
    val terms: List<String>,
) {
    /** The decision is the positive classes' sum against the threshold, never the top class. */
    fun decide(outputs: Outputs): Decision {
        val score = positive.sumOf { outputs.probabilities[classes.indexOf(it)].toDouble() }
        // NaN is below every threshold, and would read as "not flagged".
        check(score.isFinite() && outputs.retake.all { it.isFinite() }) { "The model's answer is not a number." }
        val likeliest = outputs.retake.indices.maxBy { outputs.retake[it] }
        return Decision(score, score >= threshold, retakeReasons.getOrNull(likeliest - 1))
    }
}

fun readModelInfo(model: ByteArray): ModelInfo {
    val text = requireNotNull(TfliteMetadata(model)[KEY]) { "This is not a model that cofida-mobile exported." }
    val json = JSONObject(text)
    require(json.getInt("format") <= NEWEST_FORMAT) { "The model is newer than this app." }
    val resize = json.getString("resize")
    require(resize == RESIZE_RULE) { "This app cannot prepare photos as: $resize." }
    return ModelInfo(
        precision = json.getString("precision"),
        classes = json.strings("classes"),
        positive = json.strings("positive"),
        threshold = json.getDouble("threshold"),
        thresholdVerified = json.optBoolean("threshold_verified", false),
        size = json.getInt("size"),
        task = json.optString("task").ifEmpty { json.strings("positive").joinToString(" or ") },
        retakeReasons = if (json.has("retake_reasons")) json.strings("retake_reasons") else emptyList(),
        terms = json.strings("terms"),
    )
}

private fun JSONObject.strings(name: String): List<String> {
    val array = getJSONArray(name)
    return List(array.length()) { array.getString(it) }
}
