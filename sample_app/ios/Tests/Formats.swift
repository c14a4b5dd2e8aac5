import CryptoKit
import Foundation

/// What the test needs of `kit.json`.
struct Kit: Decodable {
    struct Image: Decodable {
        let file: String
        let pixels: String
        let mustFlag: Bool
    }

    let id: String
    let models: [String: String]
    let size: Int
    let images: [Image]

    static func read(from folder: URL) throws -> Kit {
        let decoder = JSONDecoder()
        decoder.keyDecodingStrategy = .convertFromSnakeCase
        return try decoder.decode(Kit.self, from: Data(contentsOf: folder.appendingPathComponent("kit.json")))
    }
}

/// What `cofida-mobile parity --results` reads. An answer that could not be had, or is not finite, is null.
struct Results: Encodable {
    struct Run: Encodable {
        let computeUnit: String
        let latencyMs: Double?
        let acceleratedShare: Double?
        let fromPixels: [[Double]?]
        let fromFiles: [[Double]?]
        let decisions: [String?]
    }

    let format = 2
    let runtime = "Core ML"
    let kit: String
    let model: String
    let sha256: String
    let device: String
    let simulated: Bool
    let pixelErrors: [Double?]
    var runs: [Run] = []
    var notTried: [String: String] = [:]

    func json() throws -> Data {
        let encoder = JSONEncoder()
        encoder.keyEncodingStrategy = .convertToSnakeCase
        return try encoder.encode(self)
    }
}

/// The hash of a package is that of its listing: each file's hash and relative path, in sorted order.
func packageHash(_ package: URL) throws -> String {
    func hash(_ data: Data) -> String {
        SHA256.hash(data: data).map { String(format: "%02x", $0) }.joined()
    }
    var listing = ""
    for name in try FileManager.default.subpathsOfDirectory(atPath: package.path).sorted() {
        let file = package.appendingPathComponent(name)
        if try file.resourceValues(forKeys: [.isRegularFileKey]).isRegularFile == true {
            let digest = hash(try Data(contentsOf: file))
            listing += "\(digest)  \(name)\n"
        }
    }
    return hash(Data(listing.utf8))
}
