import SwiftUI

@main
struct LesionCheckApp: App {
    var body: some Scene {
        WindowGroup {
            ContentView()
        }
    }
}
