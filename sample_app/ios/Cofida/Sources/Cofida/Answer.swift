/// The labels of the model's output `decision`.
public enum Decision: String {
    case notFlagged = "not_flagged"
    case flagged
    case retake
}

/// With `.retake`, `reason` says why, and the score means nothing and must not be shown.
public struct Answer {
    public let decision: Decision
    public let reason: String?
    public let score: Double
    public let probabilities: [Double]
}
