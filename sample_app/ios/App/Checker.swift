import Cofida
import CoreGraphics
import Foundation

struct Checked {
    let photo: CGImage
    let info: ModelInfo
    let answer: Answer
    let milliseconds: Int
}

/// Takes a photo file to an answer, off the main thread. The model is loaded on first use.
actor Checker {
    static let compiled = Bundle.main.bundleURL.appendingPathComponent("model.mlmodelc")

    private var classifier: Classifier?

    func info() async throws -> ModelInfo {
        try await loaded().info
    }

    func check(_ file: Data) async throws -> Checked {
        let classifier = try await loaded()
        let started = Date()
        let photo = try Photo.decode(file, size: classifier.info.size)
        let answer = try classifier.classify(photo)
        let milliseconds = Int(1000 * Date().timeIntervalSince(started))
        return Checked(photo: photo, info: classifier.info, answer: answer, milliseconds: milliseconds)
    }

    private func loaded() async throws -> Classifier {
        if let classifier { return classifier }
        let fresh = try await Classifier(compiled: Checker.compiled)
        classifier = fresh
        return fresh
    }
}
