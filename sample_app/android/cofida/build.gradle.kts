plugins {
    id("com.android.library")
    id("org.jetbrains.kotlin.android")
}

android {
    namespace = "org.example.cofida.library"
    compileSdk = 35
    defaultConfig { minSdk = 28 } // ImageDecoder
}

kotlin { jvmToolchain(17) }

dependencies {
    api("com.google.ai.edge.litert:litert:1.4.2")
    implementation("com.google.ai.edge.litert:litert-gpu:1.4.2")
    implementation("com.google.ai.edge.litert:litert-gpu-api:1.4.2")
}
