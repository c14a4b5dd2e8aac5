import Foundation

/// An error in words for the user.
public struct Failure: LocalizedError {
    public let errorDescription: String?

    public init(_ message: String) {
        errorDescription = message
    }
}
