import CoreML

/// What travels inside the model. Fields that this app does not know are ignored.
struct ModelInfo: Decodable {
    static let key = "cofida_mobile"
    static let newestFormat = 2
    static let resizeRule = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

    let format: Int
    let identity: String
    let classes: [String]
    let positive: [String]
    let threshold: Double
    let thresholdVerified: Bool?
    let size: Int
    let resize: String
    let task: String?
    let retakeReasons: [String]?
    let terms: [String]

    var flags: String { task ?? positive.joined(separator: " or ") }

    static func read(from model: MLModel) throws -> ModelInfo {
        let entries = model.modelDescription.metadata[.creatorDefinedKey] as? [String: String]
        guard let text = entries?[key] else { throw Failure("This is not a model that cofida-mobile exported.") }
        let decoder = JSONDecoder()
        decoder.keyDecodingStrategy = .convertFromSnakeCase
        let info = try decoder.decode(ModelInfo.self, from: Data(text.utf8))
        guard info.format <= newestFormat else { throw Failure("The model is newer than this app.") }
        guard info.resize == resizeRule else { throw Failure("This app cannot prepare photos as: \(info.resize).") }
        return info
    }

    /// The decision is the positive classes' sum against the threshold, never the top class.
    func decide(_ outputs: Outputs) throws -> Decision {
        let (probabilities, retake) = (outputs.probabilities, outputs.retake)
        let score = zip(classes, probabilities).filter { positive.contains($0.0) }.map { $0.1 }.reduce(0, +)
        // NaN is below every threshold, and would read as "not flagged".
        guard probabilities.count == classes.count, score.isFinite, retake.allSatisfy({ $0.isFinite }) else {
            throw Failure("The model's answer is not a number.")
        }
        let likeliest = retake.indices.max { retake[$0] < retake[$1] } ?? 0
        let reason = likeliest > 0 ? retakeReasons?[likeliest - 1] : nil
        return Decision(score: score, flagged: score >= threshold, retake: reason)
    }
}

struct Outputs {
    let probabilities: [Double]
    /// The probability of a usable photo, and then of each reason for a retake.
    let retake: [Double]
}

struct Decision {
    let score: Double
    let flagged: Bool
    /// With a reason here, the score means nothing and must not be shown.
    let retake: String?
}
