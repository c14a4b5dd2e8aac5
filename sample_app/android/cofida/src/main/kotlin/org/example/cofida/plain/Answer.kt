package org.example.cofida.plain

/** In the order of the model's output `decision`. */
enum class Decision { NOT_FLAGGED, FLAGGED, RETAKE }

/** With [Decision.RETAKE], [reason] says why, and the score means nothing and must not be shown. */
class Answer(val decision: Decision, val reason: String?, val score: Double, val probabilities: FloatArray)

/** Reads the model's outputs, in its order. The model decides: this takes only the top label of each. */
fun answerOf(outputs: List<FloatArray>, classes: List<String>, positive: List<String>, reasons: List<String>): Answer {
    check(outputs.all { values -> values.all { it.isFinite() } }) { "The model's answer is not a number." }
    fun top(values: FloatArray) = values.indices.maxBy { values[it] }
    val reason = if (reasons.isEmpty()) null else reasons.getOrNull(top(outputs[1]) - 1)
    val score = positive.sumOf { outputs[0][classes.indexOf(it)].toDouble() }
    return Answer(Decision.values()[top(outputs.last())], reason, score, outputs[0])
}
