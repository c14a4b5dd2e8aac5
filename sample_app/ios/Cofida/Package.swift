// swift-tools-version: 5.9
import PackageDescription

let package = Package(
    name: "Cofida",
    platforms: [.iOS(.v17), .macOS(.v14)],
    products: [.library(name: "Cofida", targets: ["Cofida"])],
    targets: [.target(name: "Cofida")]
)
