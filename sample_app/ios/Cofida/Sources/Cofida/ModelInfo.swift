import CoreML

/// What travels inside the model, for an app to show.
public struct ModelInfo: Decodable {
    static let key = "cofida_mobile"
    static let knownFormat = 3
    static let resizeRule = "upright, sRGB, alpha on white, whole frame stretched with an antialiased bilinear filter"

    public let identity: String
    public let task: String
    public let classes: [String]
    public let positive: [String]
    public let threshold: Double
    public let thresholdVerified: Bool
    public let size: Int
    public let retakeReasons: [String]
    public let terms: [String]
    let format: Int
    let resize: String

    static func read(from model: MLModel) throws -> ModelInfo {
        let entries = model.modelDescription.metadata[.creatorDefinedKey] as? [String: String]
        guard let text = entries?[key] else { throw Failure("This is not a model that cofida-mobile exported.") }
        let decoder = JSONDecoder()
        decoder.keyDecodingStrategy = .convertFromSnakeCase
        guard let info = try? decoder.decode(ModelInfo.self, from: Data(text.utf8)), info.format == knownFormat,
            info.resize == resizeRule
        else { throw Failure("This library and the model are of different releases; export it again.") }
        return info
    }
}
