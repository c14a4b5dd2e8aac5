import SwiftUI

struct AnswerView: View {
    let answer: Answer

    var body: some View {
        Section {
            Image(answer.photo, scale: 1, label: Text("Your photo"))
                .resizable()
                .scaledToFit()
                .frame(maxWidth: .infinity, maxHeight: 260)
            if let reason = answer.decision.retake {
                Label("Please retake this photo. \(Self.advice[reason] ?? "")", systemImage: "exclamationmark.triangle")
                Text("If it keeps asking, have a doctor look at the spot.")
            } else {
                Text(headline)
                    .font(.headline)
                    .foregroundStyle(answer.decision.flagged ? Color.red : Color.primary)
                LabeledContent("Probability of \(answer.info.flags)", value: percent(answer.decision.score))
                LabeledContent("Threshold", value: percent(answer.info.threshold))
            }
            LabeledContent("Time", value: "\(answer.milliseconds) ms")
        }
    }

    private static let advice = [
        "no_lesion": "No spot was found.",
        "too_far": "The spot is too far away.",
        "blurred": "It looks blurred.",
        "glare": "There is glare on the spot.",
        "too_dark": "It is too dark.",
    ]

    private var headline: String {
        answer.decision.flagged ? "Flagged. Have a doctor look at it." : "Not flagged. That does not mean it is harmless."
    }

    private func percent(_ share: Double) -> String {
        share.formatted(.percent.precision(.fractionLength(2)))
    }
}
