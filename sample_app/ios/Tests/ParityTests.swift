import Cofida
import CoreML
import UIKit
import XCTest

@testable import LesionCheck

/// Runs the parity kit on each compute unit, from the prepared pixels and from the photo files.
///
/// It fails on another model, an answer that is no number, or a clear flag lost. The full gate is
/// `cofida-mobile parity EXPORT --results FILE`, on the file that this test attaches.
final class ParityTests: XCTestCase {
    private struct Sample {
        let image: Kit.Image
        let theirs: [UInt8]
        let ours: [UInt8]?  // nil: the app cannot read the file

        var pixelError: Double? {
            guard let ours else { return nil }
            let total = zip(ours, theirs).map { abs(Int($0.0) - Int($0.1)) }.reduce(0, +)
            return Double(total) / Double(theirs.count)
        }
    }

    private let units: [(String, MLComputeUnits)] = [
        ("CPU", .cpuOnly), ("GPU", .cpuAndGPU), ("Neural Engine", .cpuAndNeuralEngine),
    ]

    func testEachComputeUnit() async throws {
        let folder = Bundle(for: ParityTests.self).bundleURL.appendingPathComponent("kit")
        let package = folder.deletingLastPathComponent().appendingPathComponent("model.mlpackage")
        let kit = try Kit.read(from: folder)
        let samples = try kit.images.map { try sample($0, folder: folder, size: kit.size) }
        let system = ProcessInfo.processInfo
        let device = await MainActor.run { UIDevice.current.model }
        var results = Results(
            kit: kit.id, model: package.lastPathComponent, sha256: try packageHash(package),
            device: "\(device) \(hardware()), \(system.operatingSystemVersionString)",
            simulated: system.environment["SIMULATOR_UDID"] != nil, pixelErrors: samples.map { $0.pixelError })
        XCTAssertEqual(results.sha256, kit.models[results.model], "The kit was written for another model.")

        let compiled = Checker.compiled
        for (name, unit) in units {
            if results.simulated && unit != .cpuOnly {
                results.notTried[name] = "A simulator runs the model on the CPU alone."
                continue
            }
            // Core ML would quietly use the CPU, and that would pass under another name.
            guard MLComputeDevice.allComputeDevices.contains(where: { isDevice($0, of: unit) }) else {
                results.notTried[name] = "This device has none."
                continue
            }
            let classifier = try await Classifier(compiled: compiled, units: unit)
            let share = try? await shareOfOperations(on: unit, compiled: compiled)
            results.runs.append(runKit(classifier, named: name, share: share, samples: samples))
        }
        XCTAssertFalse(results.runs.isEmpty, "The model ran on no compute unit.")

        let attachment = XCTAttachment(data: try results.json(), uniformTypeIdentifier: "public.json")
        attachment.name = "results.json"
        attachment.lifetime = .keepAlways
        add(attachment)
    }

    private func sample(_ image: Kit.Image, folder: URL, size: Int) throws -> Sample {
        let theirs = try Data(contentsOf: folder.appendingPathComponent(image.pixels))
        let file = try Data(contentsOf: folder.appendingPathComponent(image.file))
        let ours = autoreleasepool { try? Photo.prepare(Photo.decode(file, size: size), size: size) }
        return Sample(image: image, theirs: [UInt8](theirs), ours: ours)
    }

    private func runKit(_ classifier: Classifier, named name: String, share: Double?, samples: [Sample]) -> Results.Run {
        var times: [Double] = []
        func answer(_ pixels: [UInt8]?, _ image: Kit.Image, _ stage: String) -> Answer? {
            let started = Date()
            guard let pixels, let found = try? classifier.run(pixels) else {
                XCTFail("\(name), \(stage): no answer for \(image.file)")
                return nil
            }
            times.append(1000 * Date().timeIntervalSince(started))
            XCTAssert(found.decision != .notFlagged || !image.mustFlag, "\(name), \(stage): lost the flag on \(image.file)")
            return found
        }
        let fromPixels = samples.map { answer($0.theirs, $0.image, "from pixels") }
        let fromFiles = samples.map { answer($0.ours, $0.image, "from files") }
        return Results.Run(
            computeUnit: name, latencyMs: times.isEmpty ? nil : times.sorted()[times.count / 2],
            acceleratedShare: share, fromPixels: fromPixels.map { $0?.probabilities },
            fromFiles: fromFiles.map { $0?.probabilities }, decisions: fromPixels.map { $0?.decision.rawValue })
    }

    /// Of the operations that run anywhere (constants do not), the share that Core ML plans to run on `unit`.
    private func shareOfOperations(on unit: MLComputeUnits, compiled: URL) async throws -> Double? {
        let plan = try await MLComputePlan.load(contentsOf: compiled, configuration: Classifier.configuration(for: unit))
        guard case .program(let program) = plan.modelStructure, let main = program.functions["main"] else { return nil }
        let devices = main.block.operations.compactMap { plan.deviceUsage(for: $0)?.preferred }
        let taken = devices.filter { isDevice($0, of: unit) }
        return devices.isEmpty ? nil : Double(taken.count) / Double(devices.count)
    }

    private func isDevice(_ device: MLComputeDevice, of unit: MLComputeUnits) -> Bool {
        switch device {
        case .cpu: return unit == .cpuOnly
        case .gpu: return unit == .cpuAndGPU
        case .neuralEngine: return unit == .cpuAndNeuralEngine
        @unknown default: return false
        }
    }

    /// Such as "iPhone16,1".
    private func hardware() -> String {
        var system = utsname()
        uname(&system)
        return withUnsafeBytes(of: system.machine) { bytes in
            String(decoding: bytes.prefix(while: { $0 != 0 }), as: UTF8.self)
        }
    }
}
