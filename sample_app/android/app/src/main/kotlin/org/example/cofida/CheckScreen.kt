package org.example.cofida

import androidx.activity.compose.rememberLauncherForActivityResult
import androidx.activity.result.PickVisualMediaRequest
import androidx.activity.result.contract.ActivityResultContracts.PickVisualMedia
import androidx.activity.result.contract.ActivityResultContracts.TakePicture
import androidx.compose.foundation.Image
import androidx.compose.foundation.layout.Arrangement
import androidx.compose.foundation.layout.Column
import androidx.compose.foundation.layout.Row
import androidx.compose.foundation.layout.fillMaxWidth
import androidx.compose.foundation.layout.height
import androidx.compose.foundation.layout.padding
import androidx.compose.foundation.layout.safeDrawingPadding
import androidx.compose.foundation.rememberScrollState
import androidx.compose.foundation.verticalScroll
import androidx.compose.material3.Button
import androidx.compose.material3.CircularProgressIndicator
import androidx.compose.material3.MaterialTheme
import androidx.compose.material3.OutlinedButton
import androidx.compose.material3.Text
import androidx.compose.runtime.Composable
import androidx.compose.ui.Modifier
import androidx.compose.ui.graphics.Color
import androidx.compose.ui.graphics.asImageBitmap
import androidx.compose.ui.res.stringResource
import androidx.compose.ui.unit.dp
import androidx.lifecycle.viewmodel.compose.viewModel
import org.example.cofida.plain.Decision

@Composable
fun CheckScreen(model: CheckViewModel = viewModel()) {
    val camera = rememberLauncherForActivityResult(TakePicture()) { taken -> if (taken) model.classify(model.cameraUri) }
    val library = rememberLauncherForActivityResult(PickVisualMedia()) { uri -> if (uri != null) model.classify(uri) }
    val (info, checked, problem, busy) = model.state

    Column(
        modifier = Modifier.safeDrawingPadding().verticalScroll(rememberScrollState()).padding(16.dp),
        verticalArrangement = Arrangement.spacedBy(12.dp),
    ) {
        Text(stringResource(R.string.app_name), style = MaterialTheme.typography.headlineMedium)
        if (busy) CircularProgressIndicator()
        if (problem != null) Text(problem, color = MaterialTheme.colorScheme.error)
        if (info != null) {
            Text(stringResource(R.string.notice, info.task))
            if (!info.thresholdVerified) Text(stringResource(R.string.unverified))
            if (info.retakeReasons.isEmpty()) Text(stringResource(R.string.unchecked))
            if (checked != null) AnswerView(checked, info)
            Row(horizontalArrangement = Arrangement.spacedBy(12.dp)) {
                Button(onClick = { camera.launch(model.cameraUri) }, enabled = !busy) {
                    Text(stringResource(R.string.take))
                }
                val images = PickVisualMediaRequest(PickVisualMedia.ImageOnly)
                OutlinedButton(onClick = { library.launch(images) }, enabled = !busy) {
                    Text(stringResource(R.string.pick))
                }
            }
            Text(info.terms.joinToString(" "), style = MaterialTheme.typography.bodySmall)
        }
    }
}

@Composable
private fun AnswerView(checked: Checked, info: ModelInfo) {
    val (photo, answer, milliseconds) = checked
    val flagged = answer.decision == Decision.FLAGGED
    Image(photo.asImageBitmap(), stringResource(R.string.your_photo), Modifier.fillMaxWidth().height(260.dp))
    if (answer.decision == Decision.RETAKE) {
        val advice = when (answer.reason) {
            "too_far" -> R.string.too_far
            "blurred" -> R.string.blurred
            "glare" -> R.string.glare
            "too_dark" -> R.string.too_dark
            else -> R.string.no_lesion
        }
        Text(stringResource(R.string.retake, stringResource(advice)), color = MaterialTheme.colorScheme.tertiary)
        return
    }
    Text(
        text = stringResource(if (flagged) R.string.flagged else R.string.not_flagged),
        color = if (flagged) MaterialTheme.colorScheme.error else Color.Unspecified,
        style = MaterialTheme.typography.titleLarge,
    )
    Text(stringResource(R.string.figures, 100 * answer.score, info.task, 100 * info.threshold, milliseconds))
}
