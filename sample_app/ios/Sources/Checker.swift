import CoreGraphics
import Foundation

struct Answer {
    let photo: CGImage
    let info: ModelInfo
    let decision: Decision
    let milliseconds: Int
}

/// Takes a photo file to an answer, off the main thread. The model is loaded on first use.
actor Checker {
    private var classifier: Classifier?

    func info() async throws -> ModelInfo {
        try await loaded().info
    }

    func check(_ file: Data) async throws -> Answer {
        let classifier = try await loaded()
        let info = classifier.info
        let started = Date()
        let photo = try Photo.decode(file, size: info.size)
        let pixels = try Photo.prepare(photo, size: info.size)
        let decision = try info.decide(classifier.run(pixels))
        return Answer(
            photo: photo, info: info, decision: decision,
            milliseconds: Int(1000 * Date().timeIntervalSince(started)))
    }

    private func loaded() async throws -> Classifier {
        if let classifier { return classifier }
        let compiled = try await Classifier.compile()
        let fresh = try await Classifier(compiled: compiled)
        classifier = fresh
        return fresh
    }
}
