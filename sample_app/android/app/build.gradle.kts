plugins {
    id("com.android.application")
    id("org.jetbrains.kotlin.android")
    id("org.jetbrains.kotlin.plugin.compose")
}

val exportedModel = rootProject.file(providers.gradleProperty("exportDir").get()).resolve("model.tflite")
val parityKit = rootProject.file(providers.gradleProperty("kitDir").get())
val modelAssets = layout.buildDirectory.dir("model-assets").get().asFile
require(exportedModel.isFile) { "$exportedModel is missing: run `cofida-mobile export --target tflite`" }

// Only the model goes into the app, and not the rest of the export folder.
val copyModel = tasks.register<Sync>("copyModel") {
    from(exportedModel)
    into(modelAssets)
}
tasks.named("preBuild") { dependsOn(copyModel) }

android {
    namespace = "org.example.cofida"
    compileSdk = 35

    defaultConfig {
        applicationId = "org.example.cofida"
        minSdk = 28 // ImageDecoder
        targetSdk = 35
        versionCode = 1
        versionName = "1.0"
        testInstrumentationRunner = "androidx.test.runner.AndroidJUnitRunner"
    }
    buildFeatures { compose = true }
    sourceSets.getByName("main").assets.srcDir(modelAssets)
    sourceSets.getByName("androidTest").assets.srcDir(parityKit)
}

kotlin { jvmToolchain(17) }

dependencies {
    implementation(project(":cofida"))
    implementation(platform("androidx.compose:compose-bom:2025.04.01"))
    implementation("androidx.compose.material3:material3")
    implementation("androidx.activity:activity-compose:1.10.1")
    implementation("androidx.lifecycle:lifecycle-viewmodel-compose:2.8.7")
    androidTestImplementation("androidx.test:runner:1.6.2")
    androidTestImplementation("androidx.test.ext:junit:1.2.1")
}
