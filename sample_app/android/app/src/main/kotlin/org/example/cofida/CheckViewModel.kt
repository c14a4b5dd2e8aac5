package org.example.cofida

import android.app.Application
import android.graphics.Bitmap
import android.net.Uri
import android.os.SystemClock
import androidx.compose.runtime.getValue
import androidx.compose.runtime.mutableStateOf
import androidx.compose.runtime.setValue
import androidx.core.content.FileProvider
import androidx.lifecycle.AndroidViewModel
import androidx.lifecycle.viewModelScope
import java.io.File
import java.util.concurrent.Executors
import kotlinx.coroutines.asCoroutineDispatcher
import kotlinx.coroutines.launch
import kotlinx.coroutines.withContext
import org.example.cofida.plain.Answer

data class Checked(val photo: Bitmap, val answer: Answer, val milliseconds: Long)

data class CheckState(
    val info: ModelInfo? = null,
    val checked: Checked? = null,
    val problem: String? = null,
    val busy: Boolean = true,
)

class CheckViewModel(private val app: Application) : AndroidViewModel(app) {
    var state by mutableStateOf(CheckState())
        private set

    private val cameraFile = File(app.cacheDir, "camera.jpg")
    val cameraUri: Uri = FileProvider.getUriForFile(app, "${app.packageName}.camera", cameraFile)

    // An interpreter is not thread-safe, and one thread also keeps the answers in the order of the photos.
    private val worker = Executors.newSingleThreadExecutor()
    private val classifier = lazy { Classifier(app.readModel()) }

    init {
        work { null }
    }

    fun classify(uri: Uri) = work { model ->
        val started = SystemClock.elapsedRealtime()
        val stream = checkNotNull(app.contentResolver.openInputStream(uri)) { "This photo could not be read." }
        val file = stream.use { it.readBytes() }
        cameraFile.delete() // no photo is kept
        val photo = decodePhoto(file, model.info.size)
        Checked(photo, model.classify(photo), SystemClock.elapsedRealtime() - started)
    }

    private fun work(job: (Classifier) -> Checked?) {
        val info = state.info
        state = CheckState(info)
        viewModelScope.launch {
            state = withContext(worker.asCoroutineDispatcher()) {
                try {
                    CheckState(classifier.value.info, job(classifier.value), busy = false)
                } catch (error: Exception) {
                    CheckState(info, problem = error.message ?: error.toString(), busy = false)
                }
            }
        }
    }

    override fun onCleared() {
        worker.execute { if (classifier.isInitialized()) classifier.value.close() }
        worker.shutdown()
    }
}
