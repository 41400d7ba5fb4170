using System;
using System.Runtime.InteropServices;

namespace Sample;

/// <summary>One dense layer with a ReLU.</summary>
public sealed class Session : IDisposable
{
    private readonly int rows, columns;
    private IntPtr handle;

    /// <summary>Whether this is the GPU package. It says nothing about this machine.</summary>
    public static bool HasGpuSupport => Native.sample_has_gpu_support() != 0;

    /// <summary>The optimization level is 0, 1 or 2. The device is a GPU's id, or null for the CPU.</summary>
    public unsafe Session(float[,] weights, float[] bias, int optimizationLevel = 1, int? device = null)
    {
        (rows, columns) = (weights.GetLength(0), weights.GetLength(1));
        if (bias.Length != rows) throw new ArgumentException("weights needs one row for each bias", nameof(bias));
        int id = device.GetValueOrDefault();
        fixed (float* flat = weights)
            Check(Native.sample_create(flat, bias, rows, columns, optimizationLevel, device is null ? null : &id, out handle));
    }

    public float[] Run(float[] input)
    {
        ObjectDisposedException.ThrowIf(handle == IntPtr.Zero, this);
        if (input.Length != columns) throw new ArgumentException($"the layer takes {columns} values", nameof(input));
        var output = new float[rows];
        Check(Native.sample_run(handle, input, output));
        return output;
    }

    public void Dispose()
    {
        Native.sample_destroy(handle);
        handle = IntPtr.Zero;
    }

    private static void Check(Status status)
    {
        if (status == Status.Ok) return;
        string? message = Marshal.PtrToStringUTF8(Native.sample_describe(status));
        throw status is Status.BadLevel or Status.BadShape ? new ArgumentException(message) : new InvalidOperationException(message);
    }
}

internal enum Status { Ok, BadLevel, BadShape }

internal static unsafe partial class Native
{
    private const string Library = "samplecore";

    [LibraryImport(Library)]
    internal static partial Status sample_create(
        float* weights, [In] float[] bias, int rows, int columns, int level, int* device, out IntPtr session);

    [LibraryImport(Library)]
    internal static partial Status sample_run(IntPtr session, [In] float[] input, [Out] float[] output);

    [DllImport(Library)]
    internal static extern void sample_destroy(IntPtr session);

    [DllImport(Library)]
    internal static extern int sample_has_gpu_support();

    [DllImport(Library)]
    internal static extern IntPtr sample_describe(Status status);
}
