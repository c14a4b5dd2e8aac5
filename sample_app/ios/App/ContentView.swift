import Cofida
import PhotosUI
import SwiftUI

@MainActor
struct ContentView: View {
    @State private var checker = Checker()
    @State private var info: ModelInfo?
    @State private var checked: Checked?
    @State private var problem: String?
    @State private var picked: PhotosPickerItem?
    @State private var showsCamera = false
    @State private var busy = false

    var body: some View {
        NavigationStack {
            List {
                if let info { notice(info) }
                if let problem { Text(problem).foregroundStyle(.red) }
                if let checked { AnswerView(checked: checked) }
                if busy { ProgressView() }
                // One photo at a time, so that an answer can never belong to an earlier one.
                buttons.disabled(busy || info == nil)
            }
            .navigationTitle("Lesion check")
        }
        .task { await work { info = try await checker.info() } }
        .onChange(of: picked) { _, item in
            guard let item else { return }
            picked = nil
            check { try await item.loadTransferable(type: Data.self) }
        }
        .sheet(isPresented: $showsCamera) {
            CameraPicker { file in
                showsCamera = false
                if let file { check { file } }
            }
            .ignoresSafeArea()
        }
    }

    private var buttons: some View {
        Section {
            Button("Take a photo", systemImage: "camera") { showsCamera = true }
                .disabled(!UIImagePickerController.isSourceTypeAvailable(.camera))
            PhotosPicker(selection: $picked, matching: .images, preferredItemEncoding: .current) {
                Label("Pick a photo", systemImage: "photo")
            }
        } footer: {
            Text(info?.terms.joined(separator: " ") ?? "")
        }
    }

    private func notice(_ info: ModelInfo) -> some View {
        Section {
            Text("This is not a diagnosis.").bold()
            Text("It looks only for \(info.task), and can miss it. No other disease is flagged.")
            if info.retakeReasons.isEmpty { Text("This model cannot tell a bad photo from a good one.") }
            if !info.thresholdVerified {
                Text("This model's threshold was not verified on photos like these.")
            }
        }
    }

    private func check(_ read: @escaping () async throws -> Data?) {
        Task {
            await work {
                guard let file = try await read() else { throw Failure("This photo could not be read.") }
                checked = try await checker.check(file)
            }
        }
    }

    private func work(_ job: @MainActor () async throws -> Void) async {
        checked = nil
        problem = nil
        busy = true
        defer { busy = false }
        do {
            try await job()
        } catch {
            problem = error.localizedDescription
        }
    }
}
