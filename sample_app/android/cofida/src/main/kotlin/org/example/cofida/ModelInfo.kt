package org.example.cofida

import org.example.cofida.plain.TfliteMetadata
import org.json.JSONObject

private const val KEY = "cofida_mobile"
private const val FORMAT = 3
private const val RESIZE_RULE = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

/** What travels inside the model, for an app to show. */
class ModelInfo(model: ByteArray) {
    private val json = JSONObject(requireNotNull(TfliteMetadata(model)[KEY]) { "This is not a model that cofida-mobile exported." })

    init {
        require(json.getInt("format") == FORMAT) { "This library and the model are of different releases; export it again." }
        require(json.getString("resize") == RESIZE_RULE) { "This library cannot prepare photos for this model." }
    }

    val precision: String = json.getString("precision")
    val task: String = json.getString("task")
    val size = json.getInt("size")
    val threshold = json.getDouble("threshold")
    val thresholdVerified = json.getBoolean("threshold_verified")
    val classes = strings("classes")
    val positive = strings("positive")
    val retakeReasons = strings("retake_reasons")
    val terms = strings("terms")

    private fun strings(name: String): List<String> = json.getJSONArray(name).run { List(length()) { getString(it) } }
}
