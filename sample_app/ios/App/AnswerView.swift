import Cofida
import SwiftUI

struct AnswerView: View {
    let checked: Checked
    private var answer: Answer { checked.answer }

    var body: some View {
        Section {
            Image(checked.photo, scale: 1, label: Text("Your photo"))
                .resizable()
                .scaledToFit()
                .frame(maxWidth: .infinity, maxHeight: 260)
            if answer.decision == .retake {
                Label("Please retake this photo. \(hint)", systemImage: "exclamationmark.triangle")
                Text("If it keeps asking, have a doctor look at the spot.")
            } else {
                Text(headline)
                    .font(.headline)
                    .foregroundStyle(answer.decision == .flagged ? Color.red : Color.primary)
                LabeledContent("Probability of \(checked.info.task)", value: percent(answer.score))
                LabeledContent("Threshold", value: percent(checked.info.threshold))
            }
            LabeledContent("Time", value: "\(checked.milliseconds) ms")
        }
    }

    private static let advice = [
        "no_lesion": "No spot was found.",
        "too_far": "The spot is too far away.",
        "blurred": "It looks blurred.",
        "glare": "There is glare on the spot.",
        "too_dark": "It is too dark.",
    ]

    private var hint: String { answer.reason.flatMap { Self.advice[$0] } ?? "" }

    private var headline: String {
        answer.decision == .flagged ? "Flagged. Have a doctor look at it." : "Not flagged. That does not mean it is harmless."
    }

    private func percent(_ share: Double) -> String {
        share.formatted(.percent.precision(.fractionLength(2)))
    }
}
