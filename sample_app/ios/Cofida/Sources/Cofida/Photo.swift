import CoreGraphics
import Foundation
import ImageIO

/// File → the model's pixels: upright, sRGB, alpha on white, stretched with an antialiased bilinear filter.
public enum Photo {
    /// Upright, and halved for as long as both sides keep twice the model's size.
    public static func decode(_ file: Data, size: Int) throws -> CGImage {
        let unreadable = Failure("This file is not a photo, or it is damaged.")
        guard let source = CGImageSourceCreateWithData(file as CFData, nil),
            let properties = CGImageSourceCopyPropertiesAtIndex(source, 0, nil) as? [CFString: Any],
            let width = properties[kCGImagePropertyPixelWidth] as? Int,
            let height = properties[kCGImagePropertyPixelHeight] as? Int
        else { throw unreadable }
        var reduction = 1
        while min(width, height) / (2 * reduction) >= 2 * size {
            reduction *= 2
        }
        let options: [CFString: Any] = [
            kCGImageSourceCreateThumbnailFromImageAlways: true,  // an embedded thumbnail is another picture
            kCGImageSourceCreateThumbnailWithTransform: true,  // the EXIF orientation
            kCGImageSourceThumbnailMaxPixelSize: max(width, height) / reduction,
        ]
        guard let image = CGImageSourceCreateThumbnailAtIndex(source, 0, options as CFDictionary) else {
            throw unreadable
        }
        return image
    }

    /// size×size×3 bytes of RGB.
    public static func prepare(_ image: CGImage, size: Int) throws -> [UInt8] {
        let width = image.width
        let height = image.height
        var rgbx = [UInt8](repeating: 255, count: width * height * 4)  // white, for what is transparent
        try rgbx.withUnsafeMutableBytes { (bytes: UnsafeMutableRawBufferPointer) throws -> Void in
            guard let srgb = CGColorSpace(name: CGColorSpace.sRGB),
                let context = CGContext(
                    data: bytes.baseAddress, width: width, height: height, bitsPerComponent: 8,
                    bytesPerRow: width * 4, space: srgb, bitmapInfo: CGImageAlphaInfo.noneSkipLast.rawValue)
            else { throw Failure("This photo could not be converted to sRGB.") }
            context.draw(image, in: CGRect(x: 0, y: 0, width: width, height: height))
        }
        return Resize.stretch(rgbx, channels: 4, width: width, height: height, size: size)
    }
}
