import CoreML
import CoreVideo

/// The exported package on Core ML: pixels in, `Outputs` out. Vision is not used, as it resizes in its own way.
struct Classifier {
    static let package = Bundle.main.bundleURL.appendingPathComponent("model.mlpackage")

    let info: ModelInfo
    private let model: MLModel

    /// Returns where the compiled model lies, which is a temporary place.
    static func compile() async throws -> URL {
        try await MLModel.compileModel(at: package)
    }

    static func configuration(for units: MLComputeUnits) -> MLModelConfiguration {
        let configuration = MLModelConfiguration()
        configuration.computeUnits = units
        return configuration
    }

    /// The default is one of the choices that the parity test covers; `.all` is not.
    init(compiled: URL, units: MLComputeUnits = .cpuAndNeuralEngine) async throws {
        let model = try await MLModel.load(contentsOf: compiled, configuration: Classifier.configuration(for: units))
        self.info = try ModelInfo.read(from: model)
        self.model = model
    }

    /// `pixels` is size×size×3 bytes of RGB. Normalisation and softmax are inside the model.
    func run(_ pixels: [UInt8]) throws -> Outputs {
        let image = MLFeatureValue(pixelBuffer: try pixelBuffer(pixels))
        let output = try model.prediction(from: MLDictionaryFeatureProvider(dictionary: ["image": image]))
        func values(_ name: String) -> [Double]? {
            guard let array = output.featureValue(for: name)?.multiArrayValue else { return nil }
            return (0..<array.count).map { array[$0].doubleValue }
        }
        guard let probabilities = values("probabilities") else { throw Failure("The model gave no probabilities.") }
        return Outputs(probabilities: probabilities, retake: values("retake") ?? [1])
    }

    func probabilities(_ pixels: [UInt8]) throws -> [Double] {
        try run(pixels).probabilities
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
