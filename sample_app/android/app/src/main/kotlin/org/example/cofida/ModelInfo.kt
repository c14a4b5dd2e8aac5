package org.example.cofida

import org.json.JSONObject

private const val KEY = "cofida_mobile"
private const val NEWEST_FORMAT = 2
private const val RESIZE_RULE = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

data class Decision(val score: Double, val flagged: Boolean)

/** What travels inside the model. Fields that this app does not know are ignored. */
data class ModelInfo(
    val precision: String,
    val classes: List<String>,
    val positive: List<String>,
    val threshold: Double,
    val thresholdVerified: Boolean,
    val size: Int,
    val retake: RetakeLimits?,
    val terms: List<String>,
) {
    val task = positive.joinToString(" or ")

    /** The decision is the positive classes' sum against the threshold, never the top class. */
    fun decide(probabilities: FloatArray): Decision {
        val score = positive.sumOf { probabilities[classes.indexOf(it)].toDouble() }
        // NaN is below every threshold, and would read as "not flagged".
        check(score.isFinite()) { "The model's answer is not a number." }
        return Decision(score, score >= threshold)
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
        retake = json.optJSONObject("retake")?.let {
            RetakeLimits(
                minLaplacianVariance = it.getDouble("min_laplacian_variance"),
                minLightness = it.getDouble("min_lightness"),
                maxLightness = it.getDouble("max_lightness"),
            )
        },
        terms = json.strings("terms"),
    )
}

private fun JSONObject.strings(name: String): List<String> {
    val array = getJSONArray(name)
    return List(array.length()) { array.getString(it) }
}
