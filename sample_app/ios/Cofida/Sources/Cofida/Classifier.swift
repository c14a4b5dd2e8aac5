import CoreGraphics
import CoreML
import CoreVideo

/// The exported model on Core ML: a photo in, an `Answer` out. Vision is not used, as it resizes in its own way.
public struct Classifier {
    public let info: ModelInfo
    private let model: MLModel

    public static func configuration(for units: MLComputeUnits) -> MLModelConfiguration {
        let configuration = MLModelConfiguration()
        configuration.computeUnits = units
        return configuration
    }

    /// `compiled` is the model.mlmodelc in the app's bundle. Compiled at build time, it keeps Core ML's cache.
    /// The default `units` is one of the choices that the parity test covers; `.all` is not.
    public init(compiled: URL, units: MLComputeUnits = .cpuAndNeuralEngine) async throws {
        let model = try await MLModel.load(contentsOf: compiled, configuration: Classifier.configuration(for: units))
        self.info = try ModelInfo.read(from: model)
        self.model = model
    }

    /// For a photo from `Photo.decode`.
    public func classify(_ photo: CGImage) throws -> Answer {
        try run(Photo.prepare(photo, size: info.size))
    }

    /// `pixels` is size×size×3 bytes of RGB. Normalisation and the decision are inside the model.
    public func run(_ pixels: [UInt8]) throws -> Answer {
        let image = MLFeatureValue(pixelBuffer: try pixelBuffer(pixels))
        let output = try model.prediction(from: MLDictionaryFeatureProvider(dictionary: ["image": image]))
        func values(_ name: String) -> [Double] {
            guard let array = output.featureValue(for: name)?.multiArrayValue else { return [] }
            return (0..<array.count).map { array[$0].doubleValue }
        }
        let (probabilities, retake) = (values("probabilities"), values("retake"))
        guard let label = output.featureValue(for: "decision")?.stringValue, let decision = Decision(rawValue: label),
            !probabilities.isEmpty, (probabilities + retake).allSatisfy({ $0.isFinite })
        else { throw Failure("The model's answer is not a number.") }
        let likeliest = retake.indices.max { retake[$0] < retake[$1] } ?? 0
        let score = zip(info.classes, probabilities).filter { info.positive.contains($0.0) }.map { $0.1 }.reduce(0, +)
        return Answer(
            decision: decision, reason: likeliest > 0 ? info.retakeReasons[likeliest - 1] : nil, score: score,
            probabilities: probabilities)
    }

    /// Core ML takes BGRA buffers, and itself hands the model RGB.
    private func pixelBuffer(_ pixels: [UInt8]) throws -> CVPixelBuffer {
        let size = info.size
        var created: CVPixelBuffer?
        CVPixelBufferCreate(kCFAllocatorDefault, size, size, kCVPixelFormatType_32BGRA, nil, &created)
        guard let buffer = created else { throw Failure("There is no memory for the image.") }
        CVPixelBufferLockBaseAddress(buffer, [])
        defer { CVPixelBufferUnlockBaseAddress(buffer, []) }
        guard let base = CVPixelBufferGetBaseAddress(buffer) else { throw Failure("There is no memory for the image.") }
        let bytes = base.assumingMemoryBound(to: UInt8.self)
        let rowBytes = CVPixelBufferGetBytesPerRow(buffer)
        for row in 0..<size {
            for column in 0..<size {
                let source = (row * size + column) * 3
                let target = row * rowBytes + column * 4
                bytes[target] = pixels[source + 2]
                bytes[target + 1] = pixels[source + 1]
                bytes[target + 2] = pixels[source]
                bytes[target + 3] = 255
            }
        }
        return buffer
    }
}
