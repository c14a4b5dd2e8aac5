package org.example.cofida

import android.graphics.Bitmap
import android.graphics.Canvas
import android.graphics.Color
import android.graphics.ColorSpace
import android.graphics.ImageDecoder
import java.nio.ByteBuffer
import org.example.cofida.plain.stretch

/** Upright and sRGB, and halved for as long as both sides keep twice the model's size. */
fun decodePhoto(file: ByteArray, size: Int): Bitmap =
    // Unlike BitmapFactory, ImageDecoder applies the EXIF orientation.
    ImageDecoder.decodeBitmap(ImageDecoder.createSource(ByteBuffer.wrap(file))) { decoder, header, _ ->
        val room = minOf(header.size.width, header.size.height) / (2 * size)
        decoder.setTargetSampleSize(room.takeHighestOneBit().coerceAtLeast(1))
        decoder.setTargetColorSpace(ColorSpace.get(ColorSpace.Named.SRGB))
        decoder.setAllocator(ImageDecoder.ALLOCATOR_SOFTWARE)
    }

/** The whole photo on white, as size×size×3 bytes of RGB. */
fun preparePhoto(photo: Bitmap, size: Int): ByteArray {
    val opaque = Bitmap.createBitmap(photo.width, photo.height, Bitmap.Config.ARGB_8888)
    opaque.density = photo.density // or the canvas would scale it
    opaque.eraseColor(Color.WHITE)
    Canvas(opaque).drawBitmap(photo, 0f, 0f, null)
    val rgba = ByteBuffer.allocate(opaque.byteCount) // ARGB_8888 lies in memory as R, G, B, A
    opaque.copyPixelsToBuffer(rgba)
    return stretch(rgba.array(), channels = 4, width = photo.width, height = photo.height, size = size)
}
